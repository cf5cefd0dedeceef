//! Seeded random tests. Parsers never panic on damaged input, and agree with a simpler way to get the same answer.

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use braidcast_fec::LinkEvent;
use braidcast_http::{Access, AccessSettings, Scope};
use braidcast_recommend::parse_date;
use braidcast_retrain::recommend::{self, Layout};
use braidcast_retrain::tracker::Rates;
use braidcast_retrain::{fec, merge};
use braidcast_storage::{BlobReader, Folder};
use braidcast_tests::library::Library;
use braidcast_tests::{SECRET, eventually};
use fastrand::Rng;

fn damaged(text: &str, random: &mut Rng) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        let inserts = ["", "\"", ",", "\r", "\0", "-", "é", "9999999999999999999", "e9", "NaN"];
        bytes.splice(at..(at + random.usize(..3)).min(bytes.len()), random.choice(inserts).unwrap().bytes());
    }
    bytes
}

#[test]
fn a_damaged_data_file_is_read_or_refused_by_name() {
    let folder = Library::empty();
    let mut random = Rng::with_seed(1);
    let mut refusals = 0;
    let path = folder.file("data.csv");
    let readers: [(&str, &dyn Fn() -> anyhow::Result<()>); 4] = [
        ("user,channel,start,stop\na,b,1782000000,2026-06-21T02:00:00Z\n", &|| {
            recommend::read(&path, &Layout::default()).map(drop)
        }),
        ("video,segment,ops,merged_cpu_s,saving,fps\na,1,b768+s720x480+r20,2,0.25,30\n", &|| {
            merge::read(&path).map(drop)
        }),
        ("seconds,mbps\n0,1.5\n1,2\n", &|| Rates::fit(&[path.clone(), path.clone()]).map(drop)),
        (&"0010\n".repeat(60), &|| fec::read(std::slice::from_ref(&path)).map(drop)),
    ];
    for (clean, read) in readers.iter().cycle().take(4000) {
        std::fs::write(&path, damaged(clean, &mut random)).unwrap();
        if let Err(refusal) = read().map_err(|error| error.to_string()) {
            assert!(refusal.contains("data.csv") || refusal.contains("two bandwidth traces"), "{refusal}");
            refusals += 1;
        }
    }
    assert!((1000..3900).contains(&refusals), "{refusals}");
}

#[test]
fn a_date_in_any_zone_is_the_same_second() {
    let mut random = Rng::with_seed(1);
    for _ in 0..5000 {
        let second = random.i64(86_400..4_000_000_000);
        let quarters = random.i64(-48..=56);
        let local =
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs((second + 900 * quarters) as u64))
                .to_string();
        let sign = if quarters < 0 { '-' } else { '+' };
        let minutes = 15 * quarters.abs();
        let text = local.replace('Z', &format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60));
        assert_eq!((parse_date(&text), parse_date(&text.replace('T', " "))), (Some(second), Some(second)), "{text}");
        parse_date(&String::from_utf8_lossy(&damaged(&text, &mut random)));
    }
}

#[test]
fn a_history_survives_the_log() {
    let mut random = Rng::with_seed(1);
    for _ in 0..500 {
        let history = fec::Channel::random(&mut random).play(random.usize(..300), &mut random);
        assert_eq!(LinkEvent::of(&history).history(), history);
    }
}

#[test]
fn no_damaged_token_opens_anything() {
    let access = Access::new(&AccessSettings { secret: Some(SECRET.into()), ..AccessSettings::default() }).unwrap();
    let keys = access.keys().unwrap();
    let mut random = Rng::with_seed(1);
    let token = keys.sign(Scope::video("a.mp4"), Duration::from_secs(600)).jwt;
    for _ in 0..5000 {
        let offered = String::from_utf8_lossy(&damaged(&token, &mut random)).into_owned();
        assert_eq!(keys.check(&offered, "a.mp4").is_ok(), offered == token, "{offered}");
    }
}

#[tokio::test]
async fn a_folder_lists_as_a_sorted_set_does_and_a_large_one_shows_a_new_file_at_once() {
    let library = Library::empty();
    let mut random = Rng::with_seed(1);
    let mut keys = BTreeSet::new();
    let mut text = |most: usize| -> String {
        (0..random.usize(..=most)).map(|_| random.choice(['a', 'b', '-', '0', '/']).unwrap()).collect()
    };
    for key in (0..400).map(|_| text(6)).filter(|key| key.split('/').all(|name| !name.is_empty())).collect::<Vec<_>>() {
        let made = std::fs::create_dir_all(library.file(&key).parent().unwrap())
            .and_then(|()| std::fs::write(library.file(&key), []));
        if made.is_ok() {
            keys.insert(key);
        }
    }
    let folder = Folder::open(library.path()).unwrap();
    for limit in (1..9).cycle().take(2000) {
        let prefix = text(3);
        let after = text(5);
        let expected: Vec<_> =
            keys.iter().filter(|key| key.starts_with(&prefix) && **key > after).take(limit).cloned().collect();
        assert_eq!(
            folder.list(&prefix, Some(&after), limit).await.unwrap().items,
            expected,
            "{prefix:?} after {after:?}"
        );
    }

    for nth in 0..2000 {
        std::fs::write(library.file(&format!("x{nth}")), []).unwrap();
    }
    let has_settled =
        || library.path().metadata().unwrap().modified().unwrap().elapsed().is_ok_and(|age| age.as_secs() >= 4);
    eventually("the folder to settle", async || has_settled().then_some(())).await;
    assert!(folder.list("y", None, 9).await.unwrap().items.is_empty());
    std::fs::write(library.file("y"), []).unwrap();
    assert_eq!(folder.list("y", None, 9).await.unwrap().items, ["y"]);
}
