def test_trials_with_restarting_clocks_are_concatenated(read_gaze_text):
    recording = read_gaze_text(
        "trial,t_ms,x,y\n007,0,9,9\n007\xa0,20,9,9\nNA,0,9,9\nNA,20,9,9\n,40,9,9"
    )
    assert recording.time_ms.tolist() == [0, 20, 40, 60, 80]
    assert recording.trials.to_numpy().tolist() == [["007", 0, 20], ["NA", 40, 60]]


def test_vendor_fixations_are_read_from_table(read_gaze_text):
    header = "TIME,BPOGX,BPOGY,BPOGV,FPOGID,FPOGV"
    rows = "1,0.1,0.5,1,7,1\n1.5,0.3,0.5,1,7,1\n2,0.5,0.5,1,7,0\n2.5,0.9,0.5,1,8,1"
    recording = read_gaze_text(f"{header}\n{rows}", screen_px=(100, 100))
    expected = [[0, 500, 20, 50], [1500, 1500, 90, 50]]
    assert recording.vendor_fixations.to_numpy().tolist() == expected
