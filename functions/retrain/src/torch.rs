//! The fence round PyTorch: a folder goes in, with the program and one tensor file, and a folder comes out.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use braidcast_models::{Files, Model, Schema};
use bytes::Bytes;
use safetensors::tensor::{Dtype, TensorView};
use serde::Deserialize;

/// The extra file of a version from which PyTorch can go on fitting it.
const WEIGHTS: &str = "weights";
pub const ENTRY_POINT: &str = "fit.py";
const TOLERANCE: f32 = 5e-3;

macro_rules! source {
    ($path:literal) => {
        ($path, include_str!(concat!("../../../models/", $path)))
    };
}

pub const PROGRAM: &[(&str, &str)] =
    &[source!("fit.py"), source!("network.py"), source!("fec/lstm.py"), source!("tracker/gels.py")];

/// Files by their paths.
pub type Folder = BTreeMap<String, Bytes>;

/// Rows of a given width, laid end to end.
pub enum Tensor {
    Floats(Vec<f32>, usize),
    Flags(Vec<bool>, usize),
}

pub struct Fitting {
    /// The module and the class.
    pub network: &'static str,
    pub schema: &'static Schema,
    pub tensors: Vec<(&'static str, Tensor)>,
    pub steps: usize,
    pub seed: u64,
    /// The weights to start from.
    pub initial: Option<Bytes>,
}

pub struct Fitted {
    pub files: Files,
    pub device: String,
    pub seconds: f64,
}

/// `shipped` are the weights of the version that is compiled in, which has no extra files.
pub fn weights_of(version: &Files, shipped: &'static [u8]) -> Bytes {
    version.extras.get(WEIGHTS).cloned().unwrap_or(shipped.into())
}

impl Fitting {
    pub fn input(self) -> Result<Folder> {
        let raw = self.tensors.into_iter().map(|(name, tensor)| match tensor {
            Tensor::Floats(values, width) => (
                name,
                Dtype::F32,
                [values.len() / width, width],
                values.iter().flat_map(|value| value.to_le_bytes()).collect(),
            ),
            Tensor::Flags(flags, width) => {
                (name, Dtype::U8, [flags.len() / width, width], flags.into_iter().map(u8::from).collect::<Vec<_>>())
            }
        });
        let raw: Vec<_> = raw.collect();
        let views =
            raw.iter().map(|(name, kind, shape, bytes)| Ok((*name, TensorView::new(*kind, shape.into(), bytes)?)));
        let settings = [
            ("network", self.network.into()),
            ("features", self.schema.features.join(",")),
            ("width", self.schema.width.to_string()),
            ("steps", self.steps.to_string()),
            ("seed", self.seed.to_string()),
        ];
        let settings = HashMap::from(settings.map(|(name, value)| (name.to_owned(), value)));
        let tensors = safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(settings))?;
        let initial = self.initial.map(|weights| ("initial.pt".into(), weights));
        Ok([("tensors.safetensors".into(), tensors.into())].into_iter().chain(initial).collect())
    }
}

impl Fitted {
    /// Refuses a model that does not load, or that ONNX Runtime and PyTorch disagree on.
    pub fn from_output(schema: &'static Schema, mut output: Folder) -> Result<Self> {
        #[derive(Deserialize)]
        struct Report {
            device: String,
            seconds: f64,
            features: Vec<f32>,
            outputs: Vec<f32>,
        }
        let mut take = |name: &str| output.remove(name).with_context(|| format!("the fitting left no {name}"));
        let report: Report = serde_json::from_slice(&take("report.json")?).context("its output is not a number")?;
        let mut files = Files::of([&take("model.onnx")?, &crate::onnx::feature_names(schema.features)[..]].concat());
        files.extras.insert(WEIGHTS.into(), take("weights.pt")?);
        let outputs = Model::load(schema, &files.onnx)?.run(&report.features)?;
        let agree = outputs.iter().zip(&report.outputs).all(|(a, b)| (a - b).abs() <= TOLERANCE * b.abs().max(1.0));
        ensure!(agree && outputs.len() == report.outputs.len(), "ONNX Runtime and PyTorch disagree on its output");
        Ok(Self { files, device: report.device, seconds: report.seconds })
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct Python {
    /// A Python that has PyTorch, for the neural models [default: the one that `make torch` installs, or python3]
    #[arg(long, env = "BRAIDCAST_PYTHON", value_name = "PROGRAM")]
    pub python: Option<PathBuf>,
}

impl Python {
    pub fn program(&self) -> PathBuf {
        let installed = || Some(dirs::cache_dir()?.join("braidcast/torch/bin/python")).filter(|path| path.exists());
        self.python.clone().or_else(installed).unwrap_or_else(|| "python3".into())
    }

    /// Before minutes are spent on making tensors.
    pub fn check(&self) -> Result<()> {
        let find = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))";
        let found = Command::new(self.program()).args(["-c", find]).status().is_ok_and(|status| status.success());
        ensure!(found, "{} has no PyTorch: run `make torch`, or give --python", self.program().display());
        Ok(())
    }

    pub fn run(&self, input: Folder) -> Result<Folder> {
        let [program, source, target] = [tempfile::tempdir()?, tempfile::tempdir()?, tempfile::tempdir()?];
        for (path, text) in PROGRAM {
            let path = program.path().join(path);
            std::fs::create_dir_all(path.parent().expect("it is inside a folder"))?;
            std::fs::write(path, text)?;
        }
        input.into_iter().try_for_each(|(name, bytes)| std::fs::write(source.path().join(name), bytes))?;
        let mut python = Command::new(self.program());
        python.args(["-W", "ignore"]).arg(program.path().join(ENTRY_POINT)).args([source.path(), target.path()]);
        let status =
            python.stdin(Stdio::null()).status().with_context(|| format!("cannot run {:?}", self.program()))?;
        ensure!(status.success(), "PyTorch failed: {status}");
        let read = |entry: std::io::Result<std::fs::DirEntry>| {
            let entry = entry?;
            Ok((entry.file_name().display().to_string(), std::fs::read(entry.path())?.into()))
        };
        std::fs::read_dir(target.path())?.map(read).collect()
    }

    pub fn fit(&self, fitting: Fitting) -> Result<Fitted> {
        Fitted::from_output(fitting.schema, self.run(fitting.input()?)?)
    }
}
