//! A perceptron with one hidden layer, as a baseline for the trees. It is never served.

const HIDDEN: usize = 32;
const STEPS: usize = 300_000;
const FIRST_RATE: f32 = 0.01;
const DECAY: f32 = 1e-4;

pub struct Mlp {
    /// Each feature's mean and standard deviation.
    scales: Vec<(f32, f32)>,
    /// For each hidden unit: its weights, the last being its bias, and its weight in the output.
    units: Vec<(Vec<f32>, f32)>,
    bias: f32,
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
        let units = (0..HIDDEN).map(|_| ((0..=columns).map(|_| weight()).collect(), weight())).collect();
        let mut mlp = Self { scales: (0..columns).map(scale).collect(), units, bias: 0.0 };
        for step in 0..STEPS {
            let at = random.usize(..rows.len());
            mlp.learn(rows[at].as_ref(), targets[at], FIRST_RATE * (1.0 - step as f32 / STEPS as f32));
        }
        mlp
    }

    fn inputs(&self, row: &[f32]) -> Vec<f32> {
        row.iter()
            .zip(&self.scales)
            .map(|(value, (mean, deviation))| ((value - mean) / deviation).clamp(-4.0, 4.0))
            .chain([1.0])
            .collect()
    }

    fn forward(&self, inputs: &[f32]) -> ([f32; HIDDEN], f32) {
        let hidden: [f32; HIDDEN] =
            std::array::from_fn(|unit| self.units[unit].0.iter().zip(inputs).map(|(w, x)| w * x).sum::<f32>().max(0.0));
        (hidden, self.bias + hidden.iter().zip(&self.units).map(|(active, (_, weight))| active * weight).sum::<f32>())
    }

    fn learn(&mut self, row: &[f32], target: f32, rate: f32) {
        let inputs = self.inputs(row);
        let (hidden, output) = self.forward(&inputs);
        let error = output - target;
        self.bias -= rate * error;
        for ((weights, outgoing), active) in self.units.iter_mut().zip(hidden).filter(|(_, active)| *active > 0.0) {
            weights
                .iter_mut()
                .zip(&inputs)
                .for_each(|(weight, input)| *weight -= rate * (error * *outgoing * input + DECAY * *weight));
            *outgoing -= rate * (error * active + DECAY * *outgoing);
        }
    }

    pub fn predict(&self, row: &[f32]) -> f32 {
        self.forward(&self.inputs(row)).1
    }
}
