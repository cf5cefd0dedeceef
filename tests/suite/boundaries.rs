//! Checks which crates depend on which.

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

const SERVING: [&str; 5] = ["merge", "transcode", "fec", "recommend", "tracker"];
const NATIVE_LIBRARIES: [&str; 3] = ["ffmpeg-sys-next", "ort", "xgb"];

/// The packages in `functions/`. The FEC codec is a library that programs embed, so it does not count.
fn functions() -> Vec<String> {
    let folders = std::fs::read_dir(root().join("functions")).unwrap().map(|entry| entry.unwrap().file_name());
    let package = |folder: &str| if folder == "local" { "braidcast".into() } else { format!("braidcast-{folder}") };
    folders.filter(|folder| folder != "fec-codec").map(|folder| package(folder.to_str().unwrap())).collect()
}

fn among<'a>(candidates: &'a [impl AsRef<str>], package: &str) -> Vec<&'a str> {
    let dependencies = dependencies(package);
    candidates.iter().map(AsRef::as_ref).filter(|name| dependencies.iter().any(|each| each == name)).collect()
}

#[test]
fn no_serving_function_depends_on_another_function() {
    let functions = functions();
    assert_eq!(among(&functions, "braidcast").len(), functions.len() - 1, "the command depends on all the others");
    for name in SERVING {
        assert_eq!(among(&functions, &format!("braidcast-{name}")), [""; 0], "{name}");
    }
}

#[test]
fn each_function_links_only_the_native_libraries_that_it_uses() {
    for name in SERVING {
        let expected = if name == "transcode" { "ffmpeg-sys-next" } else { "ort" };
        assert_eq!(among(&NATIVE_LIBRARIES, &format!("braidcast-{name}")), [expected], "{name}");
    }
    assert_eq!(among(&NATIVE_LIBRARIES, "braidcast-retrain"), ["ort", "xgb"]);
}

#[test]
fn the_fec_codec_can_be_embedded_without_the_server() {
    let is_heavy = |name: &String| name.starts_with("braidcast") || ["tokio", "ort", "utoipa"].contains(&name.as_str());
    assert_eq!(dependencies("braidcast-fec-codec").into_iter().find(is_heavy), None);
}
