//! tiny-skia: fills and strokes curves, with anti-aliasing.

#[path = "../../common/workload.rs"]
mod workload;

use tiny_skia::{FillRule, LineCap, LineJoin, Paint, Path, PathBuilder, Pixmap, Stroke, StrokeDash, Transform};

fn outline(random: &mut workload::Random) -> Option<Path> {
    let (size, segments) = (random.pick(&[12, 12, 30, 80]), 3 + random.below(8));
    let mut builder = PathBuilder::new();
    builder.move_to(0.0, 0.0);
    for _ in 0..segments {
        let [a, b, c, d, e, f] = std::array::from_fn(|_| random.below(size * 10) as f32 / 10.0);
        match random.below(3) {
            0 => builder.line_to(a, b),
            1 => builder.quad_to(a, b, c, d),
            _ => builder.cubic_to(a, b, c, d, e, f),
        }
    }
    builder.close();
    builder.finish()
}

fn main() {
    let (scale, mut random) = workload::start();
    let mut canvas = Pixmap::new(400, 400).unwrap();
    for _ in 0..scale * 2500 {
        let Some(path) = outline(&mut random) else { continue };
        let [red, green, blue] = std::array::from_fn(|_| random.below(256) as u8);
        let mut paint = Paint::default();
        paint.set_color_rgba8(red, green, blue, random.pick(&[255, 255, 128]));
        let place = Transform::from_rotate(random.below(360) as f32)
            .post_translate(random.below(400) as f32, random.below(400) as f32);
        if random.below(2) == 0 {
            canvas.fill_path(&path, &paint, random.pick(&[FillRule::Winding, FillRule::EvenOdd]), place, None);
        } else {
            let stroke = Stroke {
                width: random.pick(&[0.5, 1.0, 2.0, 4.0]),
                line_cap: random.pick(&[LineCap::Butt, LineCap::Round]),
                line_join: random.pick(&[LineJoin::Miter, LineJoin::Round, LineJoin::Bevel]),
                dash: StrokeDash::new(vec![6.0, 3.0], 0.0).filter(|_| random.below(5) == 0),
                ..Stroke::default()
            };
            canvas.stroke_path(&path, &paint, &stroke, place, None);
        }
    }
    println!("{}", canvas.data().iter().map(|&byte| u64::from(byte)).sum::<u64>());
}
