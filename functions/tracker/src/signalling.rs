//! WebTorrent's announce protocol, by which browsers exchange WebRTC offers and answers. It needs a long-lived
//! WebSocket, so it is not available on Lambda.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use braidcast_http::{Access, Params, PathParams, Problem, ViewerPass, check_range};
use braidcast_storage::{BlobReader, StoreError};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, Receiver, channel};
use tokio::time::{Instant, timeout, timeout_at};

use crate::limits::{MAX_MESSAGE_BYTES, MAX_ROOMS_PER_SOCKET, REPORT_SECONDS};
use crate::peer::{Key, Peer, key_of};
use crate::rooms::Room;
use crate::routes::{Addresses, swarm_name_in};
use crate::{Report, Sender, Tracker};

/// A socket that is silent for this long is closed. A browser wakes a background tab only about once a minute.
const IDLE_TIMEOUT: Duration = Duration::from_secs(150);
const SEND_TIMEOUT: Duration = Duration::from_secs(10);
/// If a peer has this many messages unread, further ones are dropped.
const OUTBOX_CAPACITY: usize = 64;
const ID_CHARACTERS: usize = 20;
/// With thousands of mostly idle sockets, buffers of the default size would take most of the server's memory.
const READ_BUFFER_BYTES: usize = 4096;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Peers")]
pub struct SignallingSettings {
    /// STUN and TURN servers for players, as JSON for WebRTC's `iceServers`. Without any, only peers on the same
    /// network can connect
    #[arg(long, env = "BRAIDCAST_ICE_SERVERS", hide_env_values = true)]
    #[arg(default_value = "[]", value_name = "JSON", value_parser = ice_servers)]
    ice_servers: Value,
}

fn ice_servers(text: &str) -> Result<Value, &'static str> {
    let is_valid =
        |servers: &Value| servers.as_array().is_some_and(|all| all.iter().all(|one| one.get("urls").is_some()));
    serde_json::from_str(text).ok().filter(is_valid).ok_or(r#"it must be like [{"urls":"stun:stun.example.org"}]"#)
}

pub struct Signalling {
    tracker: Arc<Tracker>,
    library: Arc<dyn BlobReader>,
    access: Access,
    settings: SignallingSettings,
    /// The rooms, keyed by edition and info hash.
    rooms: Mutex<HashMap<(String, String), Room>>,
}

impl Signalling {
    pub fn routes(
        tracker: Arc<Tracker>,
        library: Arc<dyn BlobReader>,
        access: Access,
        settings: SignallingSettings,
    ) -> Router {
        let signalling = Arc::new(Self { tracker, library, access, settings, rooms: Mutex::default() });
        Router::new().route("/v1/swarms/{*path}", get(open)).with_state(signalling)
    }

    fn rooms(&self) -> MutexGuard<'_, HashMap<(String, String), Room>> {
        self.rooms.lock().expect("nothing panics while holding it")
    }
}

#[derive(Deserialize)]
struct Tokens {
    /// The viewer token for the video.
    token: Option<String>,
    /// The token that the peer uses in its reports, if it makes its own.
    peer_token: Option<String>,
}

/// Opens a WebSocket. A plain HTTP request gets the ICE servers instead, which a player needs too.
async fn open(
    State(signalling): State<Arc<Signalling>>,
    PathParams(path): PathParams<String>,
    Params(query): Params<Tokens>,
    Addresses(addresses): Addresses,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Problem> {
    let swarm = swarm_name_in(&path, "/announce")?.to_owned();
    let ViewerPass(viewer_token) = signalling.access.viewer(query.token.as_deref(), &headers, &swarm)?;
    signalling.tracker.swarm(&swarm)?;
    let Ok(upgrade) = upgrade else {
        return Ok(Json(json!({ "ice_servers": signalling.settings.ice_servers })).into_response());
    };
    let upgrade = upgrade
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES)
        .read_buffer_size(READ_BUFFER_BYTES);
    let version = match signalling.library.head(&swarm).await {
        Err(StoreError::Refused { .. }) => None,
        found => found?.map(|file| file.version),
    };
    let edition = format!("{swarm}\0{}", version.unwrap_or_default());
    let (outbox, inbox) = channel(OUTBOX_CAPACITY);
    let peer_token = query.peer_token;
    let joined = HashSet::new();
    let tokens = HashMap::new();
    let sender = Sender { addresses, viewer_token };
    let session = Session { signalling, swarm, edition, sender, peer_token, outbox, joined, tokens };
    Ok(upgrade.on_upgrade(|socket| serve_socket(session, inbox, socket)))
}

#[derive(Deserialize)]
struct Announcement {
    action: String,
    info_hash: String,
    peer_id: String,
    event: Option<String>,
    #[serde(default)]
    offers: Vec<Offer>,
    answer: Option<Value>,
    offer_id: Option<String>,
    to_peer_id: Option<String>,
}

#[derive(Deserialize)]
struct Offer {
    offer: Value,
    offer_id: String,
}

/// The state of one WebSocket.
struct Session {
    signalling: Arc<Signalling>,
    swarm: String,
    /// The swarm's name and its file's version. Players name segments by number, so the viewers of a replaced file must
    /// not share with the viewers of the new one.
    edition: String,
    sender: Sender,
    peer_token: Option<String>,
    outbox: mpsc::Sender<Value>,
    /// The rooms that this socket has joined, each as an info hash and the peer that announced it.
    joined: HashSet<(String, Key)>,
    /// The report tokens of peers that make no reports. This session reports on their behalf.
    tokens: HashMap<Key, String>,
}

async fn serve_socket(mut session: Session, mut inbox: Receiver<Value>, mut socket: WebSocket) {
    let mut last_heard = Instant::now();
    loop {
        let outgoing = tokio::select! {
            Some(message) = inbox.recv() => Some(message),
            incoming = timeout_at(last_heard + IDLE_TIMEOUT, socket.recv()) => {
                let Ok(Some(Ok(message))) = incoming else { break };
                last_heard = Instant::now();
                let Message::Text(text) = message else { continue };
                session.answer(&text).await
            }
        };
        if let Some(message) = outgoing
            && !matches!(timeout(SEND_TIMEOUT, socket.send(message.to_string().into())).await, Ok(Ok(())))
        {
            break;
        }
    }
    for (info_hash, peer) in session.joined.clone() {
        session.leave(info_hash, peer).await;
    }
}

impl Session {
    async fn answer(&mut self, text: &str) -> Option<Value> {
        let (info_hash, result) = match serde_json::from_str::<Announcement>(text) {
            Ok(announcement) => (Some(announcement.info_hash.clone()), self.handle_announcement(announcement).await),
            Err(error) => (None, Err(Problem::bad_request(error))),
        };
        result.unwrap_or_else(|problem| {
            Some(json!({ "action": "announce", "info_hash": info_hash, "failure reason": problem.detail }))
        })
    }

    async fn handle_announcement(&mut self, message: Announcement) -> Result<Option<Value>, Problem> {
        let Announcement { action, info_hash, peer_id, .. } = &message;
        if action != "announce" {
            return Err(Problem::bad_request("the only action here is announce"));
        }
        if [info_hash, peer_id].iter().any(|id| id.chars().count() != ID_CHARACTERS) {
            return Err(Problem::bad_request(format_args!(
                "`info_hash` and `peer_id` have {ID_CHARACTERS} characters"
            )));
        }
        let room = (self.edition.clone(), info_hash.clone());
        let key = key_of(peer_id);
        let relayed = |kind: &str, content: &Value, offer_id: &str| {
            json!({
                "action": "announce", "info_hash": info_hash, "peer_id": peer_id, "offer_id": offer_id, kind: content
            })
        };
        if let (Some(answer), Some(offer_id), Some(to)) = (&message.answer, &message.offer_id, &message.to_peer_id) {
            let mut rooms = self.signalling.rooms();
            if self.joined.contains(&(info_hash.clone(), key))
                && let Some(offerer) = rooms.get_mut(&room).and_then(|room| room.answered(key, key_of(to)))
            {
                offerer.outbox.try_send(relayed("answer", answer, offer_id)).ok();
            }
            return Ok(None);
        }
        if message.event.as_deref() == Some("stopped") {
            self.leave(info_hash.clone(), key).await;
        } else {
            let others = self.joined.iter().filter(|(other, peer)| (other, *peer) != (info_hash, key)).count();
            check_range("the number of info hashes on a socket", others + 1, 1..=MAX_ROOMS_PER_SOCKET)?;
            let own = self.record_of(peer_id).await?;
            let reports_itself = !self.tokens.contains_key(&key);
            let mut rooms = self.signalling.rooms();
            let room = rooms.entry(room.clone()).or_default();
            if room.member(key).is_some_and(|holder| !holder.outbox.same_channel(&self.outbox)) {
                return Err(Problem::forbidden("another socket has announced this peer"));
            }
            room.enter(&own, reports_itself, &self.outbox);
            self.joined.insert((info_hash.clone(), key));
            let recipients = room.offer_recipients(&own, reports_itself, message.offers.len());
            for (to, Offer { offer, offer_id }) in recipients.into_iter().zip(&message.offers) {
                if let Some(member) = room.member(to) {
                    member.outbox.try_send(relayed("offer", offer, offer_id)).ok();
                }
            }
        }
        let listening = self.signalling.rooms().get(&room).map_or(0, Room::len);
        Ok(Some(json!({
            "action": "announce",
            "info_hash": info_hash,
            "interval": REPORT_SECONDS,
            "complete": 0,
            "incomplete": listening,
        })))
    }

    /// Returns the peer's record, if this socket holds its token. A stock player makes no reports, so each of its
    /// announcements counts as one.
    async fn record_of(&mut self, name: &str) -> Result<Peer, Problem> {
        let tracker = &self.signalling.tracker;
        let key = key_of(name);
        let report = Report { peer: name.into(), token: self.tokens.get(&key).cloned(), ..Report::default() };
        let own = match tracker.report_and_read(&self.swarm, &report, &self.sender).await {
            Ok((advice, own)) => {
                self.tokens.insert(key, advice.token);
                own
            }
            // The name is taken, which is normal for a peer that makes its own reports.
            Err(problem) if problem.status == StatusCode::CONFLICT => {
                let stored = tracker.swarm(&self.swarm)?.get(key).await?;
                stored.ok_or_else(|| Problem::unavailable("the peer has just left"))?.0
            }
            Err(problem) => return Err(problem),
        };
        let token = self.tokens.get(&key).or(self.peer_token.as_ref());
        if !token.is_some_and(|token| own.has_token(token)) {
            return Err(Problem::forbidden("this peer makes its own reports: give their token as `peer_token`"));
        }
        Ok(Peer { role: own.role.max(tracker.settings.role(None, &self.sender.addresses)), ..own })
    }

    async fn leave(&mut self, info_hash: String, peer: Key) {
        if self.joined.remove(&(info_hash.clone(), peer)) {
            let mut rooms = self.signalling.rooms();
            let name = (self.edition.clone(), info_hash);
            if let Some(room) = rooms.get_mut(&name) {
                room.leave(peer);
                if room.len() == 0 {
                    rooms.remove(&name);
                }
            }
        }
        if self.joined.iter().any(|(_, other)| *other == peer) {
            return;
        }
        let was_reported_for = self.tokens.remove(&peer).is_some();
        if was_reported_for && let Ok(swarm) = self.signalling.tracker.swarm(&self.swarm) {
            // If this fails, the record expires by itself.
            swarm.remove(peer).await.ok();
        }
    }
}
