//! The `live_view` example, with its output in a pipe.

use crate::example::example;
use crate::process::run;

#[test]
fn the_view_shows_each_retry_and_each_end() {
    let ran = run(example("live_view").args(["--videos", "10", "--frame-ms", "0"])).succeeds();
    let count = |text| ran.text().lines().filter(|line| line.starts_with("task ") && line.contains(text)).count();
    assert_eq!((count("will be retried"), count("completed")), (2, 10), "{}", ran.text());
    assert!(ran.text().ends_with("10 completed, 0 failed\n"));
}
