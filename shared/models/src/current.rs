//! Keeps the current version of a model loaded.

use std::sync::{Arc, RwLock};
use std::time::Duration;

use anyhow::Result;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::{Files, Model, Registry, Servable, version_of};

const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// The longest that checking the registry may delay a request.
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);
/// The longest that fetching a new version may delay a request. A version may be tens of megabytes.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

/// The model that is being served. Requests refresh it, because on Lambda nothing runs between requests.
pub struct Current<T = Model> {
    registry: Registry,
    /// The loaded version's name, and its model.
    model: RwLock<Option<(String, Arc<T>)>>,
    last_checked: Mutex<Option<Instant>>,
}

impl<T: Servable> Current<T> {
    pub fn new(registry: Registry) -> Self {
        Self { registry, model: RwLock::default(), last_checked: Mutex::default() }
    }

    /// Returns the model, or `None` if no version at all can be loaded. While one request checks for a new version, the
    /// others use the one that is loaded.
    pub async fn get(&self) -> Option<Arc<T>> {
        let guard = if self.loaded().is_some() {
            self.last_checked.try_lock().ok()
        } else {
            Some(self.last_checked.lock().await)
        };
        if let Some(mut last_checked) = guard
            && last_checked.is_none_or(|at| at.elapsed() >= CHECK_INTERVAL)
        {
            self.refresh().await;
            *last_checked = Some(Instant::now());
        }
        self.loaded().map(|(_, model)| model)
    }

    /// Like [`Self::get`], for a caller that can do without a model. The first load is slow, so it runs in the
    /// background while this returns `None`.
    pub async fn get_if_loaded(self: &Arc<Self>) -> Option<Arc<T>> {
        if self.loaded().is_some() {
            return self.get().await;
        }
        if self.last_checked.try_lock().is_ok() {
            let current = self.clone();
            // Loading ONNX Runtime blocks, and a Lambda function has only one thread to answer with.
            tokio::task::spawn_blocking(move || Handle::current().block_on(current.get()));
        }
        None
    }

    fn loaded(&self) -> Option<(String, Arc<T>)> {
        self.model.read().expect("it is only swapped").clone()
    }

    /// Loads the current version if it has changed. If no model is loaded yet and that version fails, it tries the
    /// earlier ones, and finally the shipped one.
    async fn refresh(&self) {
        let schema = self.registry.schema;
        let loaded = self.loaded().map(|(version, _)| version);
        let lineage = match within(CHECK_TIMEOUT, self.registry.lineage()).await {
            Ok(lineage) => lineage,
            Err(error) => {
                tracing::warn!(model = schema.name, "cannot read the registry: {error:#}");
                Vec::new()
            }
        };
        let newer = lineage.into_iter().take_while(|version| loaded.as_ref() != Some(version));
        let attempts = if loaded.is_some() { 1 } else { usize::MAX };
        for version in newer.take(attempts) {
            match within(FETCH_TIMEOUT, self.registry.load(&version)).await {
                Ok(model) => return self.serve(version, model),
                Err(error) => tracing::warn!(model = schema.name, version, "cannot use this version: {error:#}"),
            }
        }
        if loaded.is_none()
            && let Ok(model) = T::open(schema, &Files::of(schema.shipped))
        {
            self.serve(version_of(schema.shipped), model);
        }
    }

    fn serve(&self, version: String, model: T) {
        *self.model.write().expect("it is only swapped") = Some((version, Arc::new(model)));
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(limit, work).await?
}
