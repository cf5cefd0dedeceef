//! A perceptron with one hidden layer, as a baseline for the trees. It is never served.

const HIDDEN: usize = 32;
const STEPS: usize = 300_000;
const INITIAL_LEARNING_RATE: f32 = 0.01;
const WEIGHT_DECAY: f32 = 1e-4;
/// Inputs are clamped to this many standard deviations from their mean.
const MAX_DEVIATIONS: f32 = 4.0;

pub struct Mlp {
    /// Each feature's mean and standard deviation.
    scales: Vec<(f32, f32)>,
    units: Vec<HiddenUnit>,
    bias: f32,
}

struct HiddenUnit {
    /// One weight for each feature, and then the bias.
    weights: Vec<f32>,
    output_weight: f32,
}

impl Mlp {
    pub fn fit(rows: &[impl AsRef<[f32]>], targets: &[f32], seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let columns = rows[0].as_ref().len();
        let scale = |column: usize| {
            let mean = |of: &dyn Fn(f64) -> f64| {
                rows.iter().map(|row| of(row.as_ref()[column].into())).sum::<f64>() / rows.len() as f64
            };
            let centre = mean(&|value| value);
            (centre as f32, mean(&|value| (value - centre).powi(2)).sqrt().max(1e-3) as f32)
        };
        let mut weight = || (random.f32() - 0.5) * 0.3;
        let units = (0..HIDDEN)
            .map(|_| HiddenUnit { weights: (0..=columns).map(|_| weight()).collect(), output_weight: weight() })
            .collect();
        let mut mlp = Self { scales: (0..columns).map(scale).collect(), units, bias: 0.0 };
        for step in 0..STEPS {
            let at = random.usize(..rows.len());
            mlp.learn(rows[at].as_ref(), targets[at], INITIAL_LEARNING_RATE * (1.0 - step as f32 / STEPS as f32));
        }
        mlp
    }

    /// Standardises a row, and appends a 1 for the bias.
    fn inputs(&self, row: &[f32]) -> Vec<f32> {
        row.iter()
            .zip(&self.scales)
            .map(|(value, (mean, deviation))| ((value - mean) / deviation).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS))
            .chain([1.0])
            .collect()
    }

    /// Returns the hidden units' activations and the output.
    fn forward(&self, inputs: &[f32]) -> ([f32; HIDDEN], f32) {
        let hidden: [f32; HIDDEN] = std::array::from_fn(|unit| {
            self.units[unit].weights.iter().zip(inputs).map(|(w, x)| w * x).sum::<f32>().max(0.0)
        });
        let weighted = hidden.iter().zip(&self.units).map(|(activation, unit)| activation * unit.output_weight);
        let output = self.bias + weighted.sum::<f32>();
        (hidden, output)
    }

    /// Takes one step of gradient descent on the squared error.
    fn learn(&mut self, row: &[f32], target: f32, rate: f32) {
        let inputs = self.inputs(row);
        let (hidden, output) = self.forward(&inputs);
        let error = output - target;
        self.bias -= rate * error;
        for (unit, activation) in self.units.iter_mut().zip(hidden).filter(|(_, activation)| *activation > 0.0) {
            let output_weight = unit.output_weight;
            for (weight, input) in unit.weights.iter_mut().zip(&inputs) {
                *weight -= rate * (error * output_weight * input + WEIGHT_DECAY * *weight);
            }
            unit.output_weight -= rate * (error * activation + WEIGHT_DECAY * output_weight);
        }
    }

    pub fn predict(&self, row: &[f32]) -> f32 {
        self.forward(&self.inputs(row)).1
    }
}
