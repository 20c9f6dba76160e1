"""Device selection and the engines that run a detector on batches of images."""
