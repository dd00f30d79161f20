//! Columns of text, as kubectl prints them.

use anstyle::Style;

use super::terminal::printable;

pub fn aligned<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    styled(header, rows, |_, _| Style::new())
}

/// Like [`aligned`], with the style that `style` gives each cell by its row and its column.
pub fn styled<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    style: impl Fn(usize, usize) -> Style,
) -> String {
    let rows: Vec<[String; N]> =
        [header.map(String::from)].into_iter().chain(rows.map(|row| row.map(printable))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        let mut line = String::new();
        for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
            let style = index.checked_sub(1).map_or_else(Style::new, |row| style(row, column));
            line += &format!("{style}{cell}{style:#}{:1$}", "", width - cell.chars().count() + 3);
        }
        text += line.trim_end();
        text.push('\n');
    }
    text
}
