//! Tests the tracker's routes, rules and costs, and the model that picks peers.

use std::collections::BTreeMap;
use std::sync::Arc;

use braidcast_bench::drive::{Counted, Viewer};
use braidcast_models::Model;
use braidcast_retrain::tracker::{Event, Network, Policy, Rates, Rule};
use braidcast_storage::Memory;
use braidcast_tests::library::Library;
use braidcast_tests::{braidcast, json, post, refusal};
use braidcast_tracker::{Link, Report, SCHEMA, Tracker, TrackerSettings};
use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

const REPORTS: &str = "v1/swarms/talks/a%20b.mp4/reports";

/// A swarm of peers in ten offices. Each connects to every peer that the tracker suggests.
struct Swarm {
    tracker: Tracker,
    store: Arc<Counted>,
    model: Model,
    reports: BTreeMap<usize, Report>,
    random: Rng,
}

impl Swarm {
    fn new() -> Self {
        let store = Arc::new(Counted::default());
        let model = Model::load(&SCHEMA, SCHEMA.shipped).unwrap();
        let tracker = Tracker::new(TrackerSettings::default(), Arc::new(Memory::default()), store.clone());
        Self { tracker, store, model, reports: BTreeMap::new(), random: Rng::with_seed(1) }
    }

    async fn report(&mut self, own: usize) -> Vec<usize> {
        let joining =
            || Report { peer: own.to_string(), network: Some(format!("10.{}.0.7", own % 10)), ..Report::default() };
        let report = self.reports.entry(own).or_insert_with(joining);
        let advice = self.tracker.report_to(&self.model, "event", report, &mut self.random).await.unwrap();
        let connect: Vec<usize> = advice.connect.iter().map(|name| name.parse().unwrap()).collect();
        let link = |other: &usize| Link {
            peer: other.to_string(),
            mbps: Some(if other % 10 == own % 10 { 50.0 } else { 1.0 }),
        };
        report.token = Some(advice.token);
        report.links = connect.iter().map(link).collect();
        report.qualities = vec![0.5];
        connect
    }
}

#[tokio::test]
async fn peers_find_each_other_and_none_can_report_as_another() {
    let library = Library::empty();
    let server = library.serve_with_secret(&[]);
    let mut viewer = server.viewer.clone();
    viewer.api_key =
        post(&server.viewer, "v1/tokens", json!({ "video": "talks/a b.mp4" })).await["token"].as_str().map(Into::into);
    let first = post(&viewer, REPORTS, json!({ "peer": "<b>" })).await;
    let chances = ["bad", "poor", "fair", "good", "excellent"].map(|label| first["forecast"][label].as_f64().unwrap());
    assert!(
        first["connect"] == json!([])
            && first["next_report_s"] == 15
            && (chances.iter().sum::<f64>() - 1.0).abs() < 1e-4
    );
    let second = post(&viewer, REPORTS, json!({ "peer": "b", "slots": 2, "network": "anywhere" })).await;
    assert_eq!(second["connect"], json!(["<b>"]));

    assert_eq!(refusal(&viewer, REPORTS, json!({ "peer": "<b>" })).await.0, 409);
    assert_eq!(refusal(&viewer, REPORTS, json!({ "peer": "<b>", "token": second["token"] })).await.0, 403);
    assert_eq!(refusal(&viewer, "v1/swarms/other/reports", json!({ "peer": "c" })).await.0, 403);
    assert_eq!(refusal(&Viewer::new(viewer.base.as_str()).unwrap(), REPORTS, json!({ "peer": "c" })).await.0, 401);
    for (field, value) in [
        ("slots", json!(17)),
        ("qualities", json!([1.5])),
        ("links", json!([{ "peer": "b", "mbps": -1 }])),
        ("peer", json!("")),
    ] {
        let mut body = json!({ "peer": "c" });
        body[field] = value;
        assert_eq!(refusal(&viewer, REPORTS, body).await.0, 400, "{field}");
    }

    // This report scores 0.75 - 0.2 × 0.5 - 0.3, which is labelled poor.
    let played = json!({
        "peer": "<b>", "token": first["token"], "links": [{ "peer": "b", "mbps": 48.0 }],
        "qualities": [1.0, 0.5], "rebuffers": 1, "peer_bytes": 3, "origin_bytes": 1,
    });
    assert_eq!(post(&viewer, REPORTS, played).await["keep"], json!(["b"]));
    let overview = json(server.viewer.request(Method::GET, "v1/swarm?name=talks/a b.mp4")).await;
    let shown = json!({ "peer": "<b>", "label": "poor", "links": [{ "peer": "b", "mbps": 48.0 }] });
    assert!(overview["peers"].as_array().unwrap().contains(&shown) && overview["peer_bytes"] == 3, "{overview}");
    assert_eq!(overview["rounds"][0]["labels"], json!([0, 1, 0, 0, 0]));
}

#[tokio::test]
async fn the_operators_rules_override_the_model() {
    let library = Library::empty();
    let server = library.serve(&[
        "--no-peering",
        "10.1.0.0/16, fd00::/8",
        "--receive-only",
        "10.2.0.0/16",
        "--secret",
        braidcast_tests::SECRET,
    ]);
    let join = async |peer: &str, network: &str, through: &str| {
        let request = server
            .viewer
            .request(Method::POST, REPORTS)
            .bearer_auth(braidcast_tests::SECRET)
            .header("x-forwarded-for", through);
        let advice = json(request.json(&json!({ "peer": peer, "network": network }))).await;
        (advice["connect"].clone(), advice["upload"] == true)
    };
    assert_eq!(join("a", "10.3.0.0/24", "").await, (json!([]), true));
    assert_eq!(join("alone", "10.1.4.0/24", "").await, (json!([]), false));
    assert_eq!(join("hides it", "", "10.1.4.9, 192.0.2.1").await, (json!([]), false));
    assert_eq!(join("receives", "10.2.0.9", "").await, (json!(["a"]), false));
    assert_eq!(join("b", "10.3.0.0/24", "").await, (json!(["a"]), true));
}

#[tokio::test]
async fn a_report_costs_the_same_in_any_swarm_and_a_crowd_writes_no_key_often() {
    let mut swarm = Swarm::new();
    for own in 0..5000 {
        swarm.report(own).await;
    }
    let joins = swarm.store.take();
    assert!(joins.most_to_a_key() < 50 && joins.most_to_a_partition() < 1000 && joins.written() <= 2 * 5000);
    for own in (0..300).chain(0..300) {
        let connect = swarm.report(own).await;
        let counts = swarm.store.take();
        assert!(counts.read <= 60 && counts.written() <= 2 && connect.len() == 4 && !connect.contains(&own));
    }
}

#[tokio::test]
async fn peers_who_left_are_forgotten_by_the_count_of_reports() {
    let mut swarm = Swarm::new();
    for round in 0..7 {
        for own in (0..200).filter(|own| round == 0 || own % 3 > 0) {
            // As at a real event, peers drop their links to those who have left.
            swarm
                .reports
                .entry(own)
                .and_modify(|report| report.links.retain(|link| link.peer.parse::<usize>().unwrap() % 3 > 0));
            let connect = swarm.report(own).await;
            assert!(round < 5 || connect.iter().all(|other| other % 3 > 0), "round {round}");
        }
    }
    assert!(swarm.report(1000).await.iter().all(|other| other % 3 > 0));
}

#[tokio::test]
async fn one_liar_cannot_draw_the_swarm_to_itself() {
    let mut swarm = Swarm::new();
    let liar = 0;
    let peers = 1000;
    for round in 0..5 {
        let mut drawn = vec![0; peers];
        for own in 0..peers {
            for other in swarm.report(own).await {
                drawn[other] += 1;
            }
            // The liar reports far too often and from every office. It claims to be idle, with perfect links to the
            // next peers.
            if own % 5 == 0 {
                let boast = swarm.reports.get_mut(&liar).unwrap();
                boast.links = (own + 1..own + 6).map(|next| Link { peer: next.to_string(), mbps: Some(1e5) }).collect();
                boast.slots = Some(16);
                boast.qualities = vec![1.0];
                boast.network = Some(format!("10.{}.0.7", own / 5 % 10));
                swarm.report(liar).await;
            }
            // The liar serves nobody.
            swarm.reports.get_mut(&own).unwrap().links.retain(|link| link.peer != "0");
        }
        assert!(drawn[liar] < peers / 20, "round {round}: {}", drawn[liar]);
        assert!(
            drawn.iter().filter(|count| **count > 0).count() > peers / 2,
            "round {round}: its clock made the others look gone"
        );
    }
}

#[tokio::test]
async fn in_simulated_events_the_model_beats_random_and_greedy_early_on() {
    let mut totals = [0.0; 3];
    let Swarm { tracker, model, .. } = Swarm::new();
    for seed in 100..104 {
        let network = Network::random(Rates::FITTED, 800..=801, seed % 2 == 0, &mut Rng::with_seed(seed));
        for (policy, total) in
            [Policy::Rule(Rule::Random), Policy::Rule(Rule::Greedy), Policy::Learned(&tracker, &model)]
                .iter()
                .zip(&mut totals)
        {
            *total +=
                Event::new(&network, seed).play(policy, 5).await.unwrap().iter().map(|seen| seen.qoe).sum::<f32>();
        }
    }
    assert!(totals[2] > totals[1] && totals[1] > totals[0], "{totals:?}");
}

#[test]
fn a_model_is_fitted_to_simulated_events_and_judged() {
    let folder = Library::empty();
    std::fs::create_dir(folder.file("rates")).unwrap();
    for (name, text) in [
        ("a.csv", "seconds,mbps\n0,1\n1,1\n"),
        ("b.csv", "Seconds;Mbps\r\n0;4,0\r\n1;4\r\n"),
        ("notes.txt", "Measured in June"),
    ] {
        std::fs::write(folder.file("rates").join(name), text).unwrap();
    }
    let run = |words| braidcast(folder.path(), words).unwrap();
    assert!(
        run("train tracker --data rates --state s --events 1 --passes 1 --steps 20")
            .contains("rates around 2.00 Mbit/s")
    );
    let figures: Value = serde_json::from_str(&run("eval tracker --state s --events 1 --json")).unwrap();
    assert!(
        figures["simulated"] == true
            && figures["good"]["oracle"]["first five"].as_f64() > figures["good"]["random"]["first five"].as_f64()
    );
    assert!(figures["forecast"]["report 5"]["AUC"].as_f64() > Some(0.5), "{figures:#}");
}
