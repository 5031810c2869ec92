//! Throughput and delay against the size of the cluster, as a plot.

use std::path::Path;

use heddle_load::Workload;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::results::{self, Series};
use crate::trial::Figures;

const NODES: [u32; 4] = [250, 1_000, 4_000, 16_000];
const COLOURS: [RGBColor; 4] =
    [RGBColor(0xd9, 0x5f, 0x02), RGBColor(0x1b, 0x6c, 0xb0), RGBColor(0x75, 0x70, 0xb3), RGBColor(0x1b, 0x9e, 0x77)];

/// The workload at each size, with masters in proportion to the nodes.
pub fn sizes_of(workload: Workload) -> [Workload; NODES.len()] {
    NODES.map(|nodes| Workload { nodes, masters: workload.masters * nodes / workload.nodes, ..workload })
}

/// `by_size` has each setup's runs, for each of [`sizes_of`].
pub fn plot(file: &Path, by_size: &[Vec<Series>]) -> anyhow::Result<()> {
    let canvas = SVGBackend::new(file, (960, 360)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let (left, right) = canvas.split_horizontally(480);
    panel(&left, "Containers a second", by_size, |figures| Some(figures.load.containers_per_second))?;
    panel(&right, "Heartbeat answer, 99th percentile (ms)", by_size, |figures| Some(figures.load.heartbeat_ms?.p99))?;
    Ok(canvas.present()?)
}

fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    title: &str,
    by_size: &[Vec<Series>],
    figure: fn(&Figures) -> Option<f64>,
) -> anyhow::Result<()> {
    let median = |series: &Series| results::median(series.runs.iter().filter_map(figure).collect());
    let (low, high) = (by_size.iter().flatten().filter_map(median))
        .fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    anyhow::ensure!(low <= high, "no run passed");
    let nodes = (200.0..20_000.0).log_scale().with_key_points(NODES.map(f64::from).into());
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 20))
        .margin(14)
        .x_label_area_size(40)
        .y_label_area_size(60)
        .build_cartesian_2d(nodes, (low / 2.0..high * 4.0).log_scale())?;
    let plain = |value: &f64| value.to_string();
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("Nodes").x_label_formatter(&plain).y_label_formatter(&plain).light_line_style(TRANSPARENT);
    mesh.label_style(("sans-serif", 15)).draw()?;

    for (index, (series, &colour)) in by_size[0].iter().zip(COLOURS.iter().cycle()).enumerate() {
        let points = NODES.iter().zip(by_size).filter_map(|(&nodes, all)| Some((nodes.into(), median(&all[index])?)));
        chart
            .draw_series(LineSeries::new(points, colour.filled().stroke_width(2)).point_size(3))?
            .label(series.setup.name())
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2)));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 15)).draw()?;
    Ok(())
}
