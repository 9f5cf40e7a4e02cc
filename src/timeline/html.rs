//! Puts the page together from its markup, style, scripts and data.

use super::Timeline;

/// They share one scope. While they load, each uses only those before it.
const SCRIPTS: &[&str] = &[
    include_str!("page/model.js"),
    include_str!("page/dom.js"),
    include_str!("page/text.js"),
    include_str!("page/gestures.js"),
    include_str!("page/query.js"),
    include_str!("page/view.js"),
    include_str!("page/source.js"),
    include_str!("page/poller.js"),
    include_str!("page/notices.js"),
    include_str!("page/rows.js"),
    include_str!("page/course.js"),
    include_str!("page/panel.js"),
    include_str!("page/graph/structure.js"),
    include_str!("page/graph/layout.js"),
    include_str!("page/graph/measure.js"),
    include_str!("page/graph/stubs.js"),
    include_str!("page/graph/picture.js"),
    include_str!("page/graph/card.js"),
    include_str!("page/graph/search.js"),
    include_str!("page/graph/viewport.js"),
    include_str!("page/graph/view.js"),
    include_str!("page/app.js"),
    include_str!("page/graph/controls.js"),
    include_str!("page/controls.js"),
];
const STYLES: &[&str] = &[
    include_str!("page/frame.css"),
    include_str!("page/chart.css"),
    include_str!("page/panel.css"),
    include_str!("page/graph/graph.css"),
];
/// The layout library as it is published, after its licence. `.ci/run` compares it with that release.
const DAGRE: &str = concat!(
    "/* dagre and graphlib\n",
    include_str!("page/dagre/LICENSE"),
    "*/\n",
    include_str!("page/dagre/dagre.min.js")
);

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
    // The data goes in last, so that nothing in it is taken for a marker.
    include_str!("page/page.html")
        .replace("/* style */", &STYLES.concat())
        .replace("/* dagre */", DAGRE)
        .replace("/* script */", &SCRIPTS.concat())
        .replace("/* data */", data)
}
