//! Tests the FEC routes, the model behind them, and the tunnel.

use braidcast_bench::drive::{Link, through_tunnels};
use braidcast_fec::SCHEMA;
use braidcast_fec_codec::{Policy, Situation};
use braidcast_models::Model;
use braidcast_retrain::fec::{self, Channel, OVERHEADS, Trace};
use braidcast_tests::drift::text_of;
use braidcast_tests::library::Library;
use braidcast_tests::{SECRET, braidcast, post, program, refusal};
use fastrand::Rng;
use serde_json::{Value, json};

fn request(price: f64, histories: Value) -> Value {
    json!({ "block": 6, "gap": 1, "deadline": 14, "price": price, "histories": histories })
}

fn trace(channel: Channel, packets: usize) -> [Trace; 1] {
    [Trace { lost: channel.play(packets, &mut Rng::with_seed(99)) }]
}

#[tokio::test]
async fn plans_follow_the_link_and_the_price_and_keep_to_the_deadline() {
    let library = Library::empty();
    let server = library.serve(&[]);
    let calm = "0".repeat(50_000);
    let troubled = "000000001111111".repeat(80);
    let answer = post(&server.viewer, "v1/fec/plan", request(0.1, json!([calm, troubled, "", "1"]))).await;
    let plans = answer["plans"].as_array().unwrap();
    let count = |plan: &Value| plan["parity_after"].as_array().unwrap().len();
    assert!(plans.len() == 4 && count(&plans[0]) == 0 && count(&plans[1]) >= 6, "{answer}");
    assert!(
        plans[0]["expected_lost"].as_f64() < Some(0.05) && plans[1]["expected_lost"].as_f64() > Some(1.0),
        "{answer}"
    );

    let mut random = Rng::with_seed(1);
    for _ in 0..40 {
        let block = random.usize(1..=128);
        let deadline = random.usize(1..=128);
        let history = text_of(&Channel::random(&mut random).play(random.usize(..2000), &mut random));
        let gap = [0, 3, u64::MAX][random.usize(..3)];
        let mut count_at_higher_price = 0;
        for price in [2.0, 0.2, 0.01, 0.0] {
            let body =
                json!({ "block": block, "gap": gap, "deadline": deadline, "price": price, "histories": [history] });
            let plan = post(&server.viewer, "v1/fec/plan", body).await["plans"][0].take();
            let after: Vec<usize> = serde_json::from_value(plan["parity_after"].clone()).unwrap();
            assert!(after.is_sorted_by(|a, b| a < b) && after.iter().all(|after| (1..=deadline).contains(after)));
            assert!(after.len() >= count_at_higher_price);
            count_at_higher_price = after.len();
            assert!((0.0..=block as f64 + 0.01).contains(&plan["expected_lost"].as_f64().unwrap()));
        }
    }
}

#[tokio::test]
async fn a_table_keeps_its_history_within_the_overhead() {
    let library = Library::empty();
    let server = library.serve(&[]);
    let [Trace { lost }] = trace(Channel::bursty(0.1, 5.0), 4000);
    for overhead in [0.05, 0.3] {
        let body = json!({ "block": 6, "gap": 1, "deadline": 14, "overhead": overhead, "history": text_of(&lost) });
        let answer = post(&server.viewer, "v1/fec/policy", body).await;
        assert!(answer.to_string().len() < 20_000);
        let table: Policy = serde_json::from_value(answer).unwrap();
        let ends = (0..=lost.len()).rev().step_by(6);
        let parity: usize =
            ends.map(|end| table.parity(Situation::of(lost[..end].iter().copied()), table.price).len()).sum();
        assert!(
            table.lifetime_s > 0 && (overhead / 3.0..=overhead * 1.001).contains(&(parity as f64 / 4000.0)),
            "{parity}"
        );
    }
}

#[tokio::test]
async fn wrong_requests_are_refused_by_name() {
    let library = Library::empty();
    let mut server = library.serve_with_secret(&[]);
    for (field, value, cause) in [
        ("histories", json!(["01", "0é1"]), "history 1 holds 'é' at position 1"),
        ("histories", json!(vec!["0"; 1001]), "`histories` must be from 0 to 1000"),
        ("block", json!(0), "`block` must be from 1 to 128"),
        ("deadline", json!(129), "`deadline`"),
        ("price", json!(-1), "`price`"),
        ("gap", json!(-1), "gap"),
    ] {
        let mut body = request(0.1, json!(["0"]));
        body[field] = value;
        let (status, detail) = refusal(&server.viewer, "v1/fec/plan", body).await;
        assert!([400, 422].contains(&status) && detail.contains(cause), "{status}: {detail}");
    }
    let policy =
        |overhead, history| json!({ "block": 6, "gap": 1, "deadline": 14, "overhead": overhead, "history": history });
    assert!(refusal(&server.viewer, "v1/fec/policy", policy(0.2, "0 1")).await.1.contains("`history` holds ' '"));
    assert!(refusal(&server.viewer, "v1/fec/policy", policy(20.0, "0")).await.1.contains("`overhead`"));
    server.viewer.api_key = None;
    assert_eq!(refusal(&server.viewer, "v1/fec/plan", request(0.1, json!([]))).await.0, 401);
}

#[test]
fn on_generated_links_the_model_beats_the_rules_and_its_table_keeps_up() {
    let model = Model::load(&SCHEMA, SCHEMA.shipped).unwrap();
    let congested = trace(Channel::congested(), 60_000);
    let ours = fec::model_curve(&model, &congested).unwrap();
    let rules = fec::baseline_curves(&congested).unwrap();
    let (table, senders) = fec::sender_with_tables(Some(&model), &congested).unwrap();
    let memoryless = trace(Channel::memoryless(0.04), 120_000);
    let fixed = fec::fixed_curve(&memoryless).unwrap();
    let plain = fec::model_curve(&model, &memoryless).unwrap();
    for (overhead, (spent, _)) in OVERHEADS.into_iter().zip(senders) {
        for (name, rule) in &rules {
            assert!(
                ours.at(overhead) > rule.at(overhead),
                "{name}: {} against {}",
                rule.at(overhead),
                ours.at(overhead)
            );
        }
        assert!(table.at(overhead) >= 0.9 * ours.at(overhead) && spent <= overhead);
        // Which parity slot happens to be lost moves a figure by about 0.005.
        assert!(plain.at(overhead) >= fixed.at(overhead) - 0.01);
    }
    let [fixed, deep_rs, ours] =
        fec::paper_experiment(&model, &trace(Channel::bursty(0.1, 10.0), 60_000)).unwrap().recovery;
    assert!(deep_rs > 1.7 * fixed && ours > deep_rs);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_real_stream_is_damaged_less_than_with_fixed_parity_with_a_server_or_without() {
    let library = Library::empty();
    let server = library.serve_with_secret(&[]);
    let mut random = Rng::with_seed(3);
    let mut losses = Vec::new();
    for _ in 0..3 {
        losses.extend([vec![false; 300], Channel::bursty(0.22, 2.0).play(110, &mut random)].concat());
    }
    let link = Link::Lossy(losses);
    let url = server.viewer.base.to_string();
    // The third sender gets no table, because it has no API key.
    let senders: [&[&str]; 3] = [&["--fixed", "5"], &["--server", &url, "--secret", SECRET], &["--server", &url]];
    let flags = senders.map(|own| [own, &["--max-delay", "400"]].concat());
    let tunnels: Vec<_> = flags.iter().map(|flags| (link.clone(), &flags[..])).collect();
    let outcomes = through_tunnels(&program("braidcast"), 14, &tunnels).await.unwrap();
    for adaptive in &outcomes[1..] {
        assert!(
            adaptive.overhead <= 0.2 && outcomes[0].overhead > 0.19 && adaptive.recovered > outcomes[0].recovered,
            "{outcomes:?}"
        );
        assert!(adaptive.frames_damaged < outcomes[0].frames_damaged, "{outcomes:?}");
    }
    assert!(
        server.log().contains("needs the API key")
            && server.viewer.metric("responses_total{class=\"2xx\"}").await.unwrap() >= 1.0
    );
}

#[test]
fn a_model_is_fitted_to_traces_as_people_save_them_and_judged() {
    let folder = Library::empty();
    let [Trace { lost }] = trace(Channel::congested(), 9000);
    let one_a_line: String = text_of(&lost).chars().flat_map(|symbol| [symbol, '\r', '\n']).collect();
    std::fs::write(folder.file("plain.txt"), text_of(&lost)).unwrap();
    std::fs::write(folder.file("lines.txt"), format!("\u{feff}{one_a_line}")).unwrap();
    std::fs::write(folder.file("wrong.txt"), "0\n1\n2\n").unwrap();
    assert_eq!(fec::read(&[folder.file("lines.txt")]).unwrap()[0].lost, lost);
    let run = |words| braidcast(folder.path(), words);
    assert!(run("train fec --data wrong.txt --state s").unwrap_err().contains("line 3 holds '2'"));
    assert!(run("train fec --data plain.txt --state s --python /nowhere").unwrap_err().contains("make torch"));

    let version = run("train fec --data plain.txt --state s --steps 20").unwrap().split(' ').nth(1).unwrap().to_owned();
    assert!(run("models list --state s").unwrap().contains(&format!("* fec {version}")));
    let figures: Value = serde_json::from_str(&run("eval fec --data plain.txt --state s --json").unwrap()).unwrap();
    assert!(
        figures["recovery"]["model"]["at 20% overhead"].as_f64()
            > figures["recovery"]["fixed parity"]["at 20% overhead"].as_f64()
    );
    assert!(figures["paper"]["plain.txt"]["never any loss is exact"].is_number());
    assert!(std::fs::read_to_string(folder.file("braidcast-fec.svg")).unwrap().contains("best window rule"));
}
