//! Puts the page together from its markup, style, scripts and data.

use super::Timeline;

/// In this order, each script uses only those before it.
const SCRIPTS: [&str; 10] = [
    include_str!("page/model.js"),
    include_str!("page/dom.js"),
    include_str!("page/query.js"),
    include_str!("page/view.js"),
    include_str!("page/source.js"),
    include_str!("page/poller.js"),
    include_str!("page/rows.js"),
    include_str!("page/panel.js"),
    include_str!("page/app.js"),
    include_str!("page/controls.js"),
];

impl Timeline {
    /// One HTML file that needs no network.
    pub fn to_html(&self) -> String {
        // With `<` escaped, no text in the data can close its element.
        page(&serde_json::to_string(self).unwrap_or_default().replace('<', "\\u003c"))
    }
}

/// The page that fetches its data from the server, again and again.
#[cfg(feature = "server")]
pub(crate) fn live_page() -> String {
    page("null")
}

fn page(data: &str) -> String {
    let style = [include_str!("page/frame.css"), include_str!("page/chart.css")].concat();
    // The data goes in last, so that nothing in it is taken for a marker.
    include_str!("page/page.html")
        .replace("/* style */", &style)
        .replace("/* script */", &SCRIPTS.concat())
        .replace("/* data */", data)
}
