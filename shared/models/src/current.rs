use std::sync::{Arc, RwLock};
use std::time::Duration;

use anyhow::Result;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::{Files, Model, Registry, Servable, version_of};

const LOOK_EVERY: Duration = Duration::from_secs(30);
/// The most that a look at the registry may add to the request that makes it.
const LOOK_PATIENCE: Duration = Duration::from_secs(1);
/// The same for fetching a new version, which may be tens of megabytes.
const FETCH_PATIENCE: Duration = Duration::from_secs(5);

/// The model that serves. A request refreshes it when that is due, because on Lambda nothing runs between requests.
pub struct Current<T = Model> {
    registry: Registry,
    /// With its version.
    model: RwLock<Option<(String, Arc<T>)>>,
    looked: Mutex<Option<Instant>>,
}

impl<T: Servable> Current<T> {
    pub fn new(registry: Registry) -> Self {
        Self { registry, model: RwLock::default(), looked: Mutex::default() }
    }

    /// `None` only if no version at all can be loaded. While one request looks, the others use what is there.
    pub async fn get(&self) -> Option<Arc<T>> {
        let turn = if self.loaded().is_some() { self.looked.try_lock().ok() } else { Some(self.looked.lock().await) };
        if let Some(mut looked) = turn
            && looked.is_none_or(|at| at.elapsed() >= LOOK_EVERY)
        {
            self.refresh().await;
            *looked = Some(Instant::now());
        }
        self.loaded().map(|(_, model)| model)
    }

    /// As [`Self::get`], for a caller that can do without. The first load takes a while, and runs beside that caller.
    pub async fn get_if_loaded(self: &Arc<Self>) -> Option<Arc<T>> {
        if self.loaded().is_some() {
            return self.get().await;
        }
        if self.looked.try_lock().is_ok() {
            let current = self.clone();
            // Loading ONNX Runtime blocks, and a Lambda function has only one thread to answer with.
            tokio::task::spawn_blocking(move || Handle::current().block_on(current.get()));
        }
        None
    }

    fn loaded(&self) -> Option<(String, Arc<T>)> {
        self.model.read().expect("it is only swapped").clone()
    }

    /// Takes the latest version that is good: the current one, or else one that was current before.
    async fn refresh(&self) {
        let schema = self.registry.schema;
        let loaded = self.loaded().map(|(version, _)| version);
        let lineage = match within(LOOK_PATIENCE, self.registry.lineage()).await {
            Ok(lineage) => lineage,
            Err(error) => {
                tracing::warn!(model = schema.name, "cannot read the registry: {error:#}");
                Vec::new()
            }
        };
        let newer = lineage.into_iter().take_while(|version| loaded.as_ref() != Some(version));
        for version in newer.take(if loaded.is_some() { 1 } else { usize::MAX }) {
            match within(FETCH_PATIENCE, self.registry.load(&version)).await {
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

async fn within<T>(patience: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(patience, work).await?
}
