//! `braidcast train fec` and `braidcast eval fec`.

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
/// These entries of `Palette99` colour the curves.
const COLOURS: [usize; 7] = [0, 4, 1, 3, 5, 9, 11];

pub fn train(data: &Data, neural: &Neural, start: Option<Files>) -> Result<(Manifest, Files)> {
    let traces = fec::read(&data.paths)?;
    let steps = neural.steps as usize;
    neural.python.check()?;
    let packets: usize = traces.iter().map(|trace| trace.lost.len()).sum();
    let (training, held_out): (Vec<_>, Vec<_>) = traces.into_iter().map(Trace::split).unzip();
    if let Some(path) = &neural.baseline {
        let baseline = neural.python.fit(fec::paper_fitting(&training, steps / 4, data.seed))?;
        std::fs::write(path, baseline.files.onnx)?;
    }
    let initial = start.map(|files| weights_of(&files, fec::SHIPPED_WEIGHTS));
    let fitted = neural.python.fit(fec::fitting(&training, steps, data.seed, initial))?;
    let about = format!("{}: {packets} packets, fitted on {} in {:.0} s", data.name(), fitted.device, fitted.seconds);
    let mut manifest = Manifest::new(&SCHEMA, &fitted.files, about, data.seed);
    // The end of a trace may hold no loss, and then there is no score.
    if let Ok(curve) = fec::model_curve(&Model::load(&SCHEMA, &fitted.files.onnx)?, &held_out) {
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
    for (name, curve) in &curves {
        recovery.row(*name, OVERHEADS.map(|overhead| curve.at(overhead)));
    }
    let caption =
        format!("The share of lost packets recovered on {}, where parity is lost like any packet.", data.name());
    report.table("recovery", caption, &recovery);
    draw(&curves, plot).with_context(|| format!("cannot write {}", plot.display()))?;
    let [always, after_loss] = fec::ceilings(&traces)?;
    report.fact("ceiling", always);
    report.say(format!(
        "No plan can recover more than {always:.3}, and that takes an overhead of 233%. A plan that sends no parity \
         after 12 s without a loss can recover at most {after_loss:.3}. The curves are plotted in {}.",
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
        "Senders that stay within their budget at every moment. The last column is their recovery divided by the \
         model's at the same overhead.",
        &senders,
    );

    let mut memoryless = Figures::new(&["fixed at 10%", "model at 10%", "fixed at 20%", "model at 20%"]);
    for percent in [1, 3, 10, 20] {
        let traces = play(Channel::memoryless(f64::from(percent) / 100.0));
        let fixed = fec::fixed_curve(&traces)?;
        let ours = fec::model_curve(&model, &traces)?;
        let row = OVERHEADS.map(|overhead| [fixed.at(overhead), ours.at(overhead)]).concat();
        memoryless.row(format!("{percent}% lost"), row);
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
    let caption = "The paper's experiments, in which parity is never lost. Recovery is measured at the redundancy that \
                   DeepRS spends. The last three columns give the share of blocks whose number of losses is predicted \
                   exactly. The channels with bursts are generated.";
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
        let style = Palette99::pick(COLOURS[nth % COLOURS.len()]).stroke_width(2);
        let points = (0..=40).map(|step| f64::from(step) / 40.0 * PLOTTED_OVERHEAD).map(|at| (at, curve.at(at)));
        let line = chart.draw_series(LineSeries::new(points, style))?;
        line.label(*name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 15)).background_style(WHITE).draw()?;
    Ok(canvas.present()?)
}
