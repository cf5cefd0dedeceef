//! Checks the template against the code. `lambda.rs` checks its permissions against real calls.

use std::collections::BTreeSet;

use braidcast_telemetry::metrics::{CLOUDWATCH_NAMESPACE, Metric};
use braidcast_tests::emulator::FRONT;
use braidcast_tests::template::Template;
use clap::CommandFactory;

#[test]
fn its_routes_are_those_of_each_function() {
    let template = Template::read();
    let mut needed = BTreeSet::new();
    for (program, api) in [
        (FRONT, braidcast_merge::api()),
        ("braidcast-fec", braidcast_fec::api()),
        ("braidcast-recommend", braidcast_recommend::api()),
        ("braidcast-tracker", braidcast_tracker::api()),
    ] {
        let api = serde_json::to_value(api).unwrap();
        let described = api["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
            methods.as_object().unwrap().keys().map(move |method| (method.to_uppercase(), path.as_str()))
        });
        let common = ["/healthz", "/openapi.json"].map(|path| ("GET".into(), path));
        let mut operations: Vec<_> = described.collect();
        if program == FRONT {
            operations.extend(common);
        }
        for (method, path) in operations {
            for method in [method.as_str(), "OPTIONS"].into_iter().chain((method == "GET").then_some("HEAD")) {
                let (taker, route, _) =
                    template.route(method, path).unwrap_or_else(|| panic!("no route for {method} {path}"));
                assert_eq!(taker, if method == "OPTIONS" { FRONT } else { program }, "{route}");
                needed.insert(route);
            }
        }
    }
    assert_eq!(needed, template.routes().iter().map(|(_, method, path)| format!("{method} {path}")).collect());
}

#[test]
fn its_variables_are_those_that_each_function_reads() {
    for (function, settings) in [
        ("Front", braidcast_merge::LambdaSettings::command()),
        ("Worker", braidcast_transcode::WorkerSettings::command()),
        ("Fec", braidcast_gateway::FunctionSettings::command()),
        ("Recommend", braidcast_gateway::FunctionSettings::command()),
        ("Tracker", braidcast_tracker::LambdaSettings::command()),
        ("Retrain", braidcast_retrain::schedule::LambdaSettings::command()),
    ] {
        let set: BTreeSet<&str> = Template::read().properties(function)["Environment"]["Variables"]
            .as_object()
            .unwrap()
            .keys()
            .map(String::as_str)
            .collect();
        let set: BTreeSet<&str> = set.into_iter().filter(|name| *name != "SVT_LOG").collect();
        let names = |required: bool| -> BTreeSet<&str> {
            settings
                .get_arguments()
                .filter(|each| each.is_required_set() || !required)
                .filter_map(|each| each.get_env()?.to_str())
                .collect()
        };
        assert!(names(true).is_subset(&set) && set.is_subset(&names(false)), "{function} is given {set:?}");
        assert!(set.contains("BRAIDCAST_TABLE"));
    }
}

#[test]
fn its_secrets_are_references_and_its_waits_fit_its_timeouts() {
    let template = Template::read();
    let front = Template::read().properties("Front");
    assert!(
        front["Environment"]["Variables"]["BRAIDCAST_SECRET"]["Fn::Sub"]
            .as_str()
            .unwrap()
            .starts_with("{{resolve:secretsmanager:")
    );
    assert!((braidcast_merge::limits::API_PATIENCE.as_secs() + 1..30).contains(&front["Timeout"].as_u64().unwrap()));
    assert_eq!(
        template.properties("Worker")["EventInvokeConfig"],
        serde_json::json!({ "MaximumRetryAttempts": 0, "MaximumEventAgeInSeconds": 60 })
    );
    let rules = template.properties("StateBucket")["LifecycleConfiguration"]["Rules"].as_array().unwrap();
    let expiring: Vec<_> = rules.iter().filter_map(|rule| rule["Prefix"].as_str()).collect();
    assert_eq!(
        expiring,
        [
            braidcast_storage::CACHE_PREFIX,
            braidcast_storage::BEST_PREFIX,
            braidcast_merge::TRANSIT_PREFIX,
            braidcast_aws::TRAINING_PREFIX
        ]
    );
}

#[test]
fn its_alarms_watch_metrics_that_exist() {
    let alarms = Template::read()
        .resources()
        .filter(|resource| resource["Type"] == "AWS::CloudWatch::Alarm")
        .map(|alarm| &alarm["Properties"]);
    let ours: Vec<_> = alarms.filter(|alarm| alarm["Namespace"] == CLOUDWATCH_NAMESPACE).collect();
    assert!(!ours.is_empty());
    for alarm in ours {
        let defined =
            Metric::ALL.map(Metric::definition).into_iter().find(|metric| alarm["MetricName"] == metric.name).unwrap();
        assert_eq!(alarm["Dimensions"][0]["Name"], defined.label);
    }
}

#[test]
fn every_function_fits_a_new_account() {
    let template = Template::read();
    for (program, function) in template.functions() {
        let memory = &function["MemorySize"];
        let memory = memory["Ref"].as_str().map_or(memory, |parameter| template.default_of(parameter));
        assert!(memory.as_u64().unwrap() <= 3008, "{program}");
    }
}

#[test]
fn every_wildcard_is_one_that_sam_makes_a_permission_for() {
    for (_, _, path) in Template::read().routes() {
        assert!(!path.replace("{proxy+}", "").contains('{'), "{path}");
    }
}
