use fastrand::Rng;

/// The chance that a viewer who is doing well gives up its least promising link to try another.
const CURIOSITY: f32 = 0.05;

/// Places among the candidates, drawn without replacement from the softmax of their scores.
pub fn choose(
    scores: &[f32],
    is_linked: impl Fn(usize) -> bool,
    slots: usize,
    is_content: bool,
    random: &mut Rng,
) -> Vec<usize> {
    let gumbel = |random: &mut Rng| -(-random.f32().max(f32::MIN_POSITIVE).ln()).ln();
    let mut drawn: Vec<_> = scores.iter().enumerate().map(|(place, score)| (score + gumbel(random), place)).collect();
    drawn.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut order: Vec<usize> = drawn.into_iter().map(|(_, place)| place).collect();
    // Whatever a model says, a viewer goes on looking.
    if let Some(first_new) = order.iter().position(|place| !is_linked(*place)).filter(|at| slots > 1 && *at >= slots)
        && (!is_content || random.f32() < CURIOSITY)
    {
        order.swap(slots - 1, first_new);
    }
    order.truncate(slots);
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_are_kept_and_a_discontented_viewer_always_tries_someone_new() {
        let (scores, mut random) = ([90.0, 60.0, 30.0, -30.0, 0.0], Rng::with_seed(1));
        assert_eq!(choose(&scores, |place| place < 3, 3, false, &mut random), [0, 1, 4]);
        let explored =
            (0..1000).filter(|_| choose(&scores, |place| place < 3, 3, true, &mut random) != [0, 1, 2]).count();
        assert!((25..80).contains(&explored), "{explored}");
    }
}
