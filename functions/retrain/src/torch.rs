//! All contact with PyTorch. `fit.py` is given a folder with one tensor file, and returns a folder with the fitted
//! model.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use braidcast_models::{Files, Model, Schema};
use bytes::Bytes;
use safetensors::tensor::{Dtype, TensorView};
use serde::Deserialize;

/// The name of a version's extra file that holds PyTorch's weights, from which fitting can continue.
const WEIGHTS: &str = "weights";
pub const ENTRY_POINT: &str = "fit.py";
/// The largest difference allowed between ONNX Runtime's output and PyTorch's. It is relative for outputs above 1.
const TOLERANCE: f32 = 5e-3;

macro_rules! source {
    ($path:literal) => {
        ($path, include_str!(concat!("../../../models/", $path)))
    };
}

/// The path and text of each Python source file.
pub const PROGRAM: &[(&str, &str)] =
    &[source!("fit.py"), source!("network.py"), source!("fec/lstm.py"), source!("tracker/gels.py")];

/// The contents of files, by name.
pub type Folder = BTreeMap<String, Bytes>;

/// A matrix: its values row by row, and the width of a row.
pub enum Tensor {
    Floats(Vec<f32>, usize),
    Flags(Vec<bool>, usize),
}

/// Everything that PyTorch needs to fit one network.
pub struct Fitting {
    /// The Python module and class, such as `fec.lstm.Forecaster`.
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

/// Returns a version's PyTorch weights. The compiled-in version has no extra files, so it gets `shipped`.
pub fn weights_of(version: &Files, shipped: &'static [u8]) -> Bytes {
    version.extras.get(WEIGHTS).cloned().unwrap_or(shipped.into())
}

impl Tensor {
    /// Returns the element type, the shape and the bytes, as safetensors stores them.
    fn into_raw(self) -> (Dtype, [usize; 2], Vec<u8>) {
        match self {
            Self::Floats(values, width) => {
                let shape = [values.len() / width, width];
                (Dtype::F32, shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
            }
            Self::Flags(flags, width) => {
                let shape = [flags.len() / width, width];
                (Dtype::U8, shape, flags.into_iter().map(u8::from).collect())
            }
        }
    }
}

impl Fitting {
    /// Builds the input folder of `fit.py`.
    pub fn input(self) -> Result<Folder> {
        let raw: Vec<_> = self.tensors.into_iter().map(|(name, tensor)| (name, tensor.into_raw())).collect();
        let mut views = Vec::new();
        for (name, (dtype, shape, bytes)) in &raw {
            views.push((*name, TensorView::new(*dtype, shape.into(), bytes)?));
        }
        let settings = [
            ("network", self.network.into()),
            ("features", self.schema.features.join(",")),
            ("width", self.schema.width.to_string()),
            ("steps", self.steps.to_string()),
            ("seed", self.seed.to_string()),
        ];
        let settings = HashMap::from(settings.map(|(name, value)| (name.to_owned(), value)));
        let mut folder = Folder::new();
        folder.insert("tensors.safetensors".into(), safetensors::serialize(views, Some(settings))?.into());
        if let Some(weights) = self.initial {
            folder.insert("initial.pt".into(), weights);
        }
        Ok(folder)
    }
}

impl Fitted {
    /// Reads the output folder of `fit.py`. Fails if the model does not load, or if ONNX Runtime and PyTorch disagree.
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
        let outputs_agree =
            outputs.iter().zip(&report.outputs).all(|(a, b)| (a - b).abs() <= TOLERANCE * b.abs().max(1.0));
        ensure!(
            outputs_agree && outputs.len() == report.outputs.len(),
            "ONNX Runtime and PyTorch disagree on its output"
        );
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

    /// Fails if PyTorch is missing. Call it before spending minutes on building tensors.
    pub fn check(&self) -> Result<()> {
        let find = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))";
        let found = Command::new(self.program()).args(["-c", find]).status().is_ok_and(|status| status.success());
        ensure!(found, "{} has no PyTorch: run `make torch`, or give --python", self.program().display());
        Ok(())
    }

    /// Runs `fit.py` on `input`, and returns its output folder.
    pub fn run(&self, input: Folder) -> Result<Folder> {
        let program = tempfile::tempdir()?;
        let input_folder = tempfile::tempdir()?;
        let output_folder = tempfile::tempdir()?;
        for (path, text) in PROGRAM {
            let path = program.path().join(path);
            std::fs::create_dir_all(path.parent().expect("it is inside a folder"))?;
            std::fs::write(path, text)?;
        }
        for (name, bytes) in input {
            std::fs::write(input_folder.path().join(name), bytes)?;
        }
        let mut python = Command::new(self.program());
        python
            .args(["-W", "ignore"])
            .arg(program.path().join(ENTRY_POINT))
            .args([input_folder.path(), output_folder.path()]);
        let status =
            python.stdin(Stdio::null()).status().with_context(|| format!("cannot run {:?}", self.program()))?;
        ensure!(status.success(), "PyTorch failed: {status}");
        let read = |entry: std::io::Result<std::fs::DirEntry>| {
            let entry = entry?;
            Ok((entry.file_name().display().to_string(), std::fs::read(entry.path())?.into()))
        };
        std::fs::read_dir(output_folder.path())?.map(read).collect()
    }

    pub fn fit(&self, fitting: Fitting) -> Result<Fitted> {
        Fitted::from_output(fitting.schema, self.run(fitting.input()?)?)
    }
}
