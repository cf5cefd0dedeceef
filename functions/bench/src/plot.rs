//! Draws the transcoding benchmark's ratios as SVG.

use crate::Figures;

const LEFT: f64 = 170.0;
const WIDTH: f64 = 520.0;
const TOP: usize = 44;
const ROW: usize = 34;

/// Draws a bar for each column of the last row, which holds the means, and a dot for each value in the other rows.
pub fn ratios(figures: &Figures) -> String {
    let ((_, means), clips) = figures.rows.split_last().expect("there is a row of means");
    let most = figures.rows.iter().flat_map(|(_, values)| values).fold(1.0, |most: f64, value| most.max(*value)).ceil();
    let x = |ratio: f64| LEFT + WIDTH * ratio / most;
    let bottom = TOP + ROW * means.len();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 720 {}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{LEFT}' y='24'>FFmpeg's cost over Braidcast's: bars are geometric means, dots are clips</text>\n",
        bottom + 28
    );
    for ratio in 0..=most as u32 {
        let at = x(ratio.into());
        let colour = if ratio == 1 { "#444" } else { "#ddd" };
        svg += &format!("<path d='M{at:.0} {TOP}V{bottom}' stroke='{colour}'/>\n");
        svg += &format!("<text x='{at:.0}' y='{}' text-anchor='middle'>{ratio}×</text>\n", bottom + 18);
    }
    for (column, (name, mean)) in figures.columns.iter().zip(means).enumerate() {
        let y = TOP + ROW * column + ROW / 2;
        svg += &format!("<text x='{}' y='{}' text-anchor='end'>{name} {mean:.2}×</text>\n", LEFT - 10.0, y + 4);
        svg += &format!(
            "<path d='M{LEFT} {y}H{:.0}' stroke='#4c8fd6' stroke-opacity='.55' stroke-width='20'/>\n",
            x(*mean)
        );
        for (_, values) in clips {
            svg += &format!("<circle cx='{:.0}' cy='{y}' r='3' fill='#16385c'/>\n", x(values[column]));
        }
    }
    svg + "</svg>\n"
}
