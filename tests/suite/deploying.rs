//! Tests `infra/deploy.sh` against stand-ins for `aws` and `sam` that note how they are called.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use braidcast_tests::library::Library;
use braidcast_tests::root;
use braidcast_tests::template::Template;

const AWS: &str = r#"#!/bin/sh
case "$*" in
  *'--query ARN'*) echo "arn:aws:secretsmanager:$REGION:123456789012:secret:a" ;;
  *AWSCURRENT*) echo 01234567-0123-0123-0123-0123456789ab ;;
  *get-secret-value*) echo 0123456789abcdef0123456789abcdef ;;
  *describe-stacks*) [ "$STATUS" != none ] && echo "$STATUS" ;;
  cloudformation*) echo "$1 $2" >> calls ;;
esac
"#;
const SAM: &str = "#!/bin/sh\nprintf '%s\\n' \"$@\" >> calls\n";

/// Runs the script. Returns the changes that it asked of `aws` followed by `sam`'s arguments, or else its error text.
fn deploy(region: &str, stack_status: &str, overrides: &[&str]) -> Result<Vec<String>, String> {
    let copy = Library::empty();
    assert!(Command::new("cp").arg("-r").arg(root().join("infra")).arg(copy.path()).status().unwrap().success());
    std::fs::create_dir_all(copy.file("target/lambda")).unwrap();
    for (program, _) in Template::read().functions() {
        std::fs::write(copy.file(&format!("target/lambda/{program}.zip")), "").unwrap();
    }
    for (name, script) in [("aws", AWS), ("sam", SAM)] {
        // `cp` writes the program, so that no fork of this process can hold it open.
        std::fs::write(copy.file("script"), script).unwrap();
        std::fs::set_permissions(copy.file("script"), PermissionsExt::from_mode(0o755)).unwrap();
        assert!(Command::new("cp").args(["script", name]).current_dir(copy.path()).status().unwrap().success());
    }
    let path = format!("{}:{}", copy.path().display(), std::env::var("PATH").unwrap());
    let mut script = Command::new(copy.file("infra/deploy.sh"));
    script.envs([("PATH", &*path), ("REGION", region), ("STATUS", stack_status)]);
    let output = script.arg("--parameter-overrides").args(overrides).output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    assert!(!std::fs::read_to_string(copy.file("target/template.yaml")).unwrap().contains("- INSERT"));
    Ok(std::fs::read_to_string(copy.file("calls")).unwrap().lines().map(Into::into).collect())
}

#[test]
fn a_value_with_spaces_reaches_sam_in_quotes() {
    let given = [
        "RetrainSchedule=rate(7 days)",
        r#"LibraryBucket=a LibraryPrefix=My "Best" Videos/"#,
        "ParameterKey=NoPeering,ParameterValue=10.0.0.0/8, 10.1.0.0/16",
        "ReceiveOnly='10.2.0.0/16, 10.3.0.0/16'",
        "AlarmEmail=",
    ];
    let passed = [
        r#"RetrainSchedule="rate(7 days)""#,
        r#"LibraryBucket="a""#,
        r#"LibraryPrefix="My \"Best\" Videos/""#,
        r#"NoPeering="10.0.0.0/8, 10.1.0.0/16""#,
        "ReceiveOnly='10.2.0.0/16, 10.3.0.0/16'",
        r#"AlarmEmail="""#,
    ];
    let calls = deploy("us-east-1", "none", &given).unwrap();
    assert!(calls.windows(passed.len()).any(|arguments| arguments == passed), "{calls:#?}");
    let complaint = deploy("us-east-1", "none", &["NoPeering=10.0.0.0/8,", "10.1.0.0/16"]).unwrap_err();
    assert!(complaint.contains("`10.1.0.0/16` does not set"), "{complaint}");
}

#[test]
fn a_region_without_origin_shield_gets_a_neighbours() {
    for (region, shield) in [("eu-west-1", "eu-west-1"), ("eu-north-1", "eu-west-2"), ("mx-central-1", "us-east-1")] {
        assert!(deploy(region, "none", &[]).unwrap().contains(&format!("NearestShieldRegion={shield}")));
    }
}

#[test]
fn only_a_stack_whose_first_deployment_failed_is_removed() {
    let first_call = |status| deploy("us-east-1", status, &[]).unwrap().remove(0);
    assert_eq!(first_call("ROLLBACK_COMPLETE"), "cloudformation delete-stack");
    assert_eq!(["UPDATE_ROLLBACK_COMPLETE", "CREATE_COMPLETE"].map(first_call), ["deploy"; 2]);
}
