use std::process::Command;

use braidcast_tests::root;

fn dependencies(package: &str) -> Vec<String> {
    let tree = ["tree", "--locked", "--offline", "--edges", "normal", "--prefix", "none", "--package", package];
    let output = Command::new(env!("CARGO")).current_dir(root()).args(tree).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .skip(1)
        .map(|line| line.split(' ').next().unwrap().into())
        .collect()
}

#[test]
fn functions_do_not_depend_on_each_other_or_on_native_libraries_that_they_do_not_use() {
    let (front, worker) = (dependencies("braidcast-merge"), dependencies("braidcast-transcode"));
    let has = |list: &[String], name: &str| list.iter().any(|each| each == name);
    assert!(has(&worker, "ffmpeg-sys-next") && !has(&worker, "braidcast-merge"));
    assert!(!has(&front, "ffmpeg-sys-next") && !has(&front, "braidcast-transcode"));
    assert!(has(&front, "ort") && !has(&worker, "ort") && !has(&front, "xgb") && !has(&worker, "xgb"));
    assert!(!has(&dependencies("braidcast-retrain"), "ffmpeg-sys-next"));
    let serving = ["merge", "transcode", "fec", "recommend", "tracker"].map(|name| format!("braidcast-{name}"));
    for sibling in serving[2..].iter().map(|name| dependencies(name)) {
        assert!(
            !serving.iter().any(|other| has(&sibling, other))
                && !has(&sibling, "ffmpeg-sys-next")
                && !has(&sibling, "xgb")
        );
    }
    let codec = dependencies("braidcast-fec-codec");
    assert!(
        !codec.iter().any(|name| name.starts_with("braidcast") || ["tokio", "ort", "utoipa"].contains(&name.as_str()))
    );
}
