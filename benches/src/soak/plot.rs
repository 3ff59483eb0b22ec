//! The soak's chart. It has no background, and its colours suit a light page and a dark one.

use super::{Course, DAYS, STOP_DAY};

const INK: &str = "#7d8590";
const CURVE: &str = "#2f81f7";

const LEFT: f64 = 56.0;
const RIGHT: f64 = 704.0;
const TOP: f64 = 36.0;
const BOTTOM: f64 = 276.0;

/// A round step that reaches `most` in five or fewer.
fn step(most: f64) -> f64 {
    let unit = 10_f64.powf((most / 5.0).log10().floor());
    [1.0, 2.0, 5.0]
        .map(|times| times * unit)
        .into_iter()
        .find(|step| most <= 5.0 * step)
        .unwrap_or(10.0 * unit)
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{words}</text>"#)
}

fn line((x1, y1): (f64, f64), (x2, y2): (f64, f64), style: &str) -> String {
    format!(r#"<path d="M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}" stroke="{INK}" {style}/>"#)
}

pub(super) fn svg(course: &Course) -> String {
    const FAINT: &str = r#"opacity=".25""#;
    const DASHED: &str = r#"stroke-dasharray="4 4""#;
    let most = course.sizes.iter().copied().fold(course.fresh, f64::max);
    let (step, last_day) = (step(most), course.sizes.len() as u32 - 1);
    let steps = (most / step).ceil();
    let x = |day: u32| LEFT + (RIGHT - LEFT) * f64::from(day) / f64::from(last_day);
    let y = |size: f64| BOTTOM - (BOTTOM - TOP) * size / (steps * step);

    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 320" width="720" height="320" font-family="sans-serif" font-size="13" fill="{INK}">"#
        ),
        "<title>Disk use against day</title>".to_owned(),
        text(LEFT - 8.0, TOP - 16.0, "end", "MB"),
        text((LEFT + RIGHT) / 2.0, BOTTOM + 38.0, "middle", "day"),
    ];
    let decimals = (-step.log10().floor()).max(0.0) as usize;
    for size in (0..=steps as u32).map(|index| f64::from(index) * step) {
        parts.push(line((LEFT, y(size)), (RIGHT, y(size)), FAINT));
        parts.push(text(LEFT - 8.0, y(size) + 4.0, "end", &format!("{size:.decimals$}")));
    }
    parts.extend(
        (0..=last_day).step_by(10).map(|day| text(x(day), BOTTOM + 20.0, "middle", &day.to_string())),
    );
    for (day, anchor, words) in [
        (STOP_DAY, "middle", "a consumer stops"),
        (course.stale_day, "middle", "its stream goes stale"),
        (DAYS, "end", "updates end"),
    ] {
        parts.push(line((x(day), TOP - 8.0), (x(day), BOTTOM), DASHED));
        parts.push(text(x(day), TOP - 16.0, anchor, words));
    }
    parts.push(line((LEFT, y(course.fresh)), (RIGHT, y(course.fresh)), DASHED));
    parts.push(text(x(DAYS) - 8.0, y(course.fresh) + 16.0, "end", "a fresh load"));
    let points: Vec<_> =
        (0..).zip(&course.sizes).map(|(day, size)| format!("{:.1},{:.1}", x(day), y(*size))).collect();
    parts.push(format!(
        r#"<polyline points="{}" fill="none" stroke="{CURVE}" stroke-width="2.5" stroke-linejoin="round"/>"#,
        points.join(" ")
    ));
    parts.join("\n") + "\n</svg>\n"
}
