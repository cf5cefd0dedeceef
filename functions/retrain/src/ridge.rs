//! Linear regression with a penalty on the weights' squares.

const SWEEPS: usize = 300;

/// Returns a weight for each column. `penalty` weighs as much as that many rows would, if they said that a weight is 0.
pub fn fit(rows: &[&[f32]], targets: &[f32], penalty: f64) -> Vec<f32> {
    let width = rows.first().map_or(0, |row| row.len());
    let mut products = vec![vec![0.0; width]; width];
    let mut with_target = vec![0.0; width];
    for (row, target) in rows.iter().zip(targets) {
        for (column, value) in row.iter().enumerate() {
            with_target[column] += f64::from(value * target);
            products[column].iter_mut().zip(*row).for_each(|(sum, other)| *sum += f64::from(value * other));
        }
    }
    // This is the method of Gauss and Seidel, which converges because the penalty makes the matrix positive definite.
    let mut weights = vec![0.0; width];
    for column in (0..width).cycle().take(SWEEPS * width) {
        weights[column] = 0.0;
        let explained: f64 = products[column].iter().zip(&weights).map(|(product, weight)| product * weight).sum();
        weights[column] = (with_target[column] - explained) / (products[column][column] + penalty);
    }
    weights.into_iter().map(|weight| weight as f32).collect()
}

pub fn predict(weights: &[f32], row: &[f32]) -> f32 {
    weights.iter().zip(row).map(|(weight, value)| weight * value).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_weights_behind_its_targets_and_leaves_an_empty_column_alone() {
        let mut random = fastrand::Rng::with_seed(25);
        let rows: Vec<[f32; 3]> = (0..2000).map(|_| [random.f32(), random.f32(), 0.0]).collect();
        let targets: Vec<f32> = rows.iter().map(|row| predict(&[2.0, -1.0, 5.0], row)).collect();
        let weights = fit(&rows.iter().map(|row| &row[..]).collect::<Vec<_>>(), &targets, 1.0);
        assert!(weights.iter().zip([2.0, -1.0, 0.0]).all(|(found, real)| (found - real).abs() < 0.02), "{weights:?}");
    }
}
