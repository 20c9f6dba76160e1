# A monocular block and a binocular block. A `|` stands for a tab.
ASC_TEXT = """\
** CONVERTED FROM a.edf
MSG|1 DISPLAY_COORDS 0 0 1023 767
MSG|5 TRIALID cat, grey
START|10 |LEFT|SAMPLES
SAMPLES|GAZE|LEFT
10|1|1|9|...
11|1|1|9|...
EFIX L   10|11|2|1.5|2.5|9
MSG|12 TRIAL_RESULT 0
12|1|1|9|...
END|12
MSG|20 TRIALID dog
START|30 |LEFT|RIGHT|SAMPLES
SAMPLES|GAZE|LEFT|RIGHT
30|1|1|9|3|3|9|.....
31|1|1|9|5|5|9|....."""


def test_screen_size_trials_and_fixations_are_parsed(read_gaze_text):
    recording = read_gaze_text(ASC_TEXT)
    assert recording.x_px.tolist() == [1, 1, 1, 2, 3]
    assert recording.screen_px == (1024, 768)
    assert recording.trials.to_numpy().tolist() == [["cat, grey", 0, 1], ["dog", 20, 21]]
    assert recording.vendor_fixations.to_numpy().tolist() == [[0, 1, 1.5, 2.5, "L"]]


def test_blocks_are_trials_without_trial_messages(read_gaze_text):
    recording = read_gaze_text(ASC_TEXT.replace("TRIAL", "OTHER"))
    assert recording.trials.to_numpy().tolist() == [["1", 0, 2], ["2", 20, 21]]
