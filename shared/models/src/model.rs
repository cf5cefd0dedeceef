//! Loads and runs models. This is the only file that calls ONNX Runtime.

use std::borrow::Cow;
use std::sync::{LazyLock, Mutex, MutexGuard};

use anyhow::{Context, Result, anyhow, ensure};
use ort::environment::Environment;
use ort::session::builder::GraphOptimizationLevel;
use ort::session::{Session, SessionInputValue};
use ort::value::TensorRef;

use crate::{Files, version_of};

/// The names of a model's input and output. Both are matrices with one row for each case.
pub const INPUT: &str = "features";
pub const OUTPUT: &str = "outputs";
/// The metadata key under which a model lists its features, joined by commas.
pub const FEATURES_PROPERTY: &str = "features";

/// The library is opened on first use, so that a function can start and answer without it. The program's rpath says
/// where it is.
static RUNTIME: LazyLock<Result<Environment, String>> = LazyLock::new(|| {
    let library = std::env::var("ORT_DYLIB_PATH").unwrap_or_else(|_| "libonnxruntime.so.1".into());
    ort::init_from(library)
        .map_err(|error| error.to_string())?
        .with_telemetry(false)
        .build()
        .map_err(|error| error.to_string())
});

/// What a function's code expects of its model.
pub struct Schema {
    pub name: &'static str,
    pub features: &'static [&'static str],
    /// The number of values in an input row. It exceeds the number of features if a row holds a sequence or a set.
    pub width: usize,
    pub outputs: usize,
    /// The version that is compiled in. It is served until another is promoted.
    pub shipped: &'static [u8],
    /// Checks that a version loads. Set it to [`loads_as`] for the type that the function serves.
    pub loads: fn(&'static Schema, &Files) -> Result<()>,
}

/// A version of a model, loaded into the form that a function uses.
pub trait Servable: Sized + Send + Sync + 'static {
    fn open(schema: &'static Schema, files: &Files) -> Result<Self>;
}

pub fn loads_as<T: Servable>(schema: &'static Schema, files: &Files) -> Result<()> {
    T::open(schema, files).map(drop)
}

/// Any ONNX model with one output of floats.
pub struct Graph(Mutex<Session>);

pub enum Input<'a> {
    /// Rows of this width, laid end to end.
    Matrix(&'a [f32], usize),
    Indices(&'a [i64]),
}

impl Graph {
    pub fn load(onnx: &[u8]) -> Result<Self> {
        let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("ONNX Runtime cannot be loaded: {error}"))?;
        let open = || -> ort::Result<Session> {
            let builder = Session::builder(runtime)?.with_intra_threads(1)?;
            builder.with_optimization_level(GraphOptimizationLevel::Level1)?.commit_from_memory(onnx)
        };
        Ok(Self(Mutex::new(open().context("it is not an ONNX model")?)))
    }

    pub fn run(&self, inputs: &[(&str, Input)]) -> Result<Vec<f32>> {
        let mut values: Vec<(&str, SessionInputValue)> = Vec::new();
        for (name, input) in inputs {
            let value = match *input {
                Input::Matrix(rows, width) => TensorRef::from_array_view(([rows.len() / width, width], rows))?.into(),
                Input::Indices(indices) => TensorRef::from_array_view(([indices.len()], indices))?.into(),
            };
            values.push((name, value));
        }
        let mut session = self.session();
        let answer = session.run(values)?;
        let (_, outputs) =
            answer.get(OUTPUT).context("it has no output of the right name")?.try_extract_tensor::<f32>()?;
        ensure!(outputs.iter().all(|output| output.is_finite()), "its output is not a number");
        Ok(outputs.into())
    }

    fn session(&self) -> MutexGuard<'_, Session> {
        self.0.lock().expect("running a model does not panic")
    }
}

/// An ONNX model that fits a [`Schema`].
pub struct Model {
    pub version: String,
    schema: &'static Schema,
    /// How many values it takes, from the start of each row.
    width: usize,
    graph: Graph,
}

impl Model {
    /// Loads a model and runs it once. Fails if it was made for other features, or if its output is not finite.
    ///
    /// A model that was stored before some features were added takes only those that it knows, which come first.
    pub fn load(schema: &'static Schema, onnx: &[u8]) -> Result<Self> {
        let graph = Graph::load(onnx)?;
        let features = graph.session().metadata()?.custom(FEATURES_PROPERTY).unwrap_or_default();
        let names: Vec<&str> = features.split(',').collect();
        ensure!(schema.features.starts_with(&names), "it takes other features ({features}) than this release gives");
        let width = if names.len() < schema.features.len() { names.len() } else { schema.width };
        let model = Self { version: version_of(onnx), schema, width, graph };
        model.run(&vec![1.0; schema.width])?;
        Ok(model)
    }

    /// Takes rows of features and returns rows of outputs. In both, the rows are laid end to end.
    pub fn run(&self, features: &[f32]) -> Result<Vec<f32>> {
        let rows = features.len() / self.schema.width;
        if rows == 0 {
            return Ok(Vec::new());
        }
        let known: Cow<[f32]> = if self.width == self.schema.width {
            features.into()
        } else {
            features.chunks_exact(self.schema.width).flat_map(|row| &row[..self.width]).copied().collect()
        };
        let outputs = self.graph.run(&[(INPUT, Input::Matrix(&known, self.width))])?;
        ensure!(outputs.len() == rows * self.schema.outputs, "it gives {} outputs for {rows} rows", outputs.len());
        Ok(outputs)
    }
}

impl Servable for Model {
    fn open(schema: &'static Schema, files: &Files) -> Result<Self> {
        Ok(Self { version: files.version(), ..Self::load(schema, &files.onnx)? })
    }
}
