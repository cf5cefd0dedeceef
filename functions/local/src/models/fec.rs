use std::path::Path;

use anyhow::{Context, Result};
use braidcast_fec::SCHEMA;
use braidcast_models::{Files, Manifest, Model};
use braidcast_retrain::fec::{self, Channel, Curve, OVERHEADS, Trace};
use braidcast_retrain::torch::weights_of;
use fastrand::Rng;
use plotters::prelude::*;

use super::report::Report;
use super::{Data, Neural};
use braidcast_bench::Figures;

const GENERATED_PACKETS: usize = 120_000;
const PLOTTED_OVERHEAD: f64 = 0.4;

pub fn train(data: &Data, neural: &Neural, start: Option<Files>) -> Result<(Manifest, Files)> {
    let traces = fec::read(&data.paths)?;
    let steps = neural.steps as usize;
    neural.python.check()?;
    let packets: usize = traces.iter().map(|trace| trace.lost.len()).sum();
    let (earlier, later): (Vec<_>, Vec<_>) = traces.into_iter().map(Trace::split).unzip();
    if let Some(path) = &neural.baseline {
        std::fs::write(path, neural.python.fit(fec::paper_fitting(&earlier, steps / 4, data.seed))?.files.onnx)?;
    }
    let fitted = neural.python.fit(fec::fitting(
        &earlier,
        steps,
        data.seed,
        start.map(|files| weights_of(&files, fec::SHIPPED_WEIGHTS)),
    ))?;
    let about = format!("{}: {packets} packets, fitted on {} in {:.0} s", data.name(), fitted.device, fitted.seconds);
    let mut manifest = Manifest::new(&SCHEMA, &fitted.files, about, data.seed);
    // The end of a trace may hold no loss, and then there is no score.
    if let Ok(curve) = fec::model_curve(&Model::load(&SCHEMA, &fitted.files.onnx)?, &later) {
        manifest.scores = OVERHEADS.map(|overhead| (format!("recovery_at_{overhead}"), curve.at(overhead))).into();
    }
    Ok((manifest, fitted.files))
}

pub fn evaluate(data: &Data, files: &Files, plot: &Path) -> Result<Report> {
    let model = Model::load(&SCHEMA, &files.onnx)?;
    let mut random = Rng::with_seed(data.seed);
    let mut play = |channel: Channel| [Trace { lost: channel.play(GENERATED_PACKETS, &mut random) }];
    let traces = if data.paths.is_empty() { play(Channel::congested()).into() } else { fec::read(&data.paths)? };
    let mut report = Report::default();
    report.fact("data", data.name());

    let mut curves = fec::baseline_curves(&traces)?;
    let ours = fec::model_curve(&model, &traces)?;
    let (table, with_table) = fec::sender_with_tables(Some(&model), &traces)?;
    let (rule, with_rule) = fec::sender_with_tables(None, &traces)?;
    curves.extend([("rule of thumb", rule), ("policy table", table), ("model", ours.clone())]);
    let mut recovery = Figures::new(&["at 10% overhead", "at 20% overhead"]);
    curves.iter().for_each(|(name, curve)| recovery.row(*name, OVERHEADS.map(|overhead| curve.at(overhead))));
    let caption =
        format!("The share of lost packets recovered on {}, where parity is lost like any packet.", data.name());
    report.table("recovery", caption, &recovery);
    draw(&curves, plot).with_context(|| format!("cannot write {}", plot.display()))?;
    let [always, warned] = fec::ceilings(&traces)?;
    report.fact("ceiling", always);
    report.say(format!(
        "No plan can recover more than {always:.3}, which takes an overhead of 233%, or more than {warned:.3} if it sends \
         nothing after 12 s without a loss. {} draws recovery against overhead.",
        plot.display()
    ));

    let mut senders = Figures::new(&["overhead spent", "recovery", "share of the model's"]);
    for (name, points) in [("rule of thumb", with_rule), ("policy table", with_table)] {
        for ((spent, recovered), budget) in points.into_iter().zip(OVERHEADS) {
            senders.row(format!("{name}, budget {budget}"), [spent, recovered, recovered / ours.at(spent)]);
        }
    }
    report.table(
        "senders",
        "A sender that keeps to its budget at every moment, beside the model at equal overhead.",
        &senders,
    );

    let mut memoryless = Figures::new(&["fixed at 10%", "model at 10%", "fixed at 20%", "model at 20%"]);
    for percent in [1, 3, 10, 20] {
        let traces = play(Channel::memoryless(f64::from(percent) / 100.0));
        let both = [fec::fixed_curve(&traces)?, fec::model_curve(&model, &traces)?];
        memoryless
            .row(format!("{percent}% lost"), OVERHEADS.map(|at| both.each_ref().map(|curve| curve.at(at))).concat());
    }
    report.table("memoryless", "Recovery of generated memoryless loss.", &memoryless);

    let mut paper = Figures::new(&[
        "redundancy",
        "fixed recovers",
        "DeepRS recovers",
        "model recovers",
        "never any loss is exact",
        "DeepRS is exact",
        "model is exact",
    ]);
    let mut experiment = |name: String, traces: &[Trace]| {
        let result = fec::paper_experiment(&model, traces)?;
        paper.row(name, [&[result.redundancy][..], &result.recovery, &result.exact].concat());
        anyhow::Ok(())
    };
    for (percent, burst) in [(1, 10), (5, 10), (10, 10), (20, 10), (30, 10), (10, 1), (10, 5), (10, 20), (10, 30)] {
        let channel = Channel::bursty(f64::from(percent) / 100.0, burst.into());
        experiment(format!("{percent}% lost in bursts of {burst}"), &play(channel))?;
    }
    experiment(data.name(), &traces)?;
    let caption = "The paper's experiments, where parity is never lost: recovery at the redundancy that DeepRS spends, \
                   and the share of blocks whose losses are counted exactly. The channels are generated.";
    report.table("paper", caption, &paper);
    Ok(report)
}

fn draw(curves: &[(&str, Curve)], path: &Path) -> Result<()> {
    let canvas = SVGBackend::new(path, (720, 440)).into_drawing_area();
    let percent = |share: &f64| format!("{:.0}%", share * 100.0);
    canvas.fill(&WHITE)?;
    let top = curves.iter().map(|(_, curve)| curve.at(PLOTTED_OVERHEAD)).fold(0.1, f64::max) * 1.1;
    let mut frame = ChartBuilder::on(&canvas);
    let mut chart =
        frame.margin(16).set_left_and_bottom_label_area_size(52).build_cartesian_2d(0.0..PLOTTED_OVERHEAD, 0.0..top)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).label_style(("sans-serif", 15)).x_label_formatter(&percent).y_label_formatter(&percent);
    mesh.x_desc("Overhead").y_desc("Lost packets recovered").draw()?;
    for (nth, (name, curve)) in curves.iter().rev().enumerate() {
        let style = Palette99::pick([0, 4, 1, 3, 5, 9, 11][nth % 7]).stroke_width(2);
        let points = (0..=40).map(|step| f64::from(step) / 40.0 * PLOTTED_OVERHEAD).map(|at| (at, curve.at(at)));
        let line = chart.draw_series(LineSeries::new(points, style))?;
        line.label(*name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 15)).background_style(WHITE).draw()?;
    Ok(canvas.present()?)
}
