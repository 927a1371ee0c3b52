//! `vhd serve`: AgentBaker's HTTP routes, answered from a workspace.

pub mod access;
mod azure;
mod connections;
mod distros;
mod exchange;
mod fields;
mod images;
mod json;
mod kubelet;
mod mapping;
mod releases;
mod request;
mod routes;

use crate::azure::site::SiteArgs;
use crate::host::cancel::{self, Group};
use crate::plan::Options;
use crate::plan::matrix::{Matrix, Row};
use crate::release::history::Source;
use crate::report;
use anyhow::{Context, Result};
use distros::Distros;
use exchange::Responder;
use releases::{Reader, Releases};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

const PROPERTIES: &str = "ContainerService.properties";
const KUBERNETES: &str = "ContainerService.properties.orchestratorProfile.kubernetesConfig";
const CANCEL_POLL: Duration = Duration::from_millis(50);

pub struct Settings<'a> {
    pub address: SocketAddr,
    pub token: Option<access::Token>,
    pub source: Source,
    pub site: &'a SiteArgs,
    /// Between two readings of the releases.
    pub pause: Duration,
    pub options: Options,
}

/// Serves the distros of `rows` until a signal comes.
pub fn run(matrix: &Matrix<'_>, mut rows: Vec<&Row>, settings: Settings<'_>) -> Result<()> {
    let service = routes::Service {
        distros: Distros::new(matrix, &rows, &settings.options)?,
        mapping: mapping(matrix)?,
        releases: Releases::default(),
    };
    rows.retain(|row| service.distros.needs_releases_of(row));
    let reader = Reader {
        source: settings.source,
        matrix,
        rows,
        site: settings.site,
    };
    cancel::watch()?;
    report::note(format!(
        "reading the releases of {} targets",
        reader.rows.len()
    ));
    reader.read_first(&service.releases)?;

    let listener = TcpListener::bind(settings.address)
        .with_context(|| format!("cannot listen on {}", settings.address))?;
    let url = format!("http://{}", listener.local_addr()?);
    let count = service.distros.by_name.len();
    report::note(format!("serving {count} distros on {url}"));
    report::data(url)?;
    let responder = Arc::new(Responder::new(service, settings.token));
    let (releases, reading) = (&responder.service.releases, Group::current().nested());
    std::thread::scope(|scope| {
        scope.spawn(|| reading.run(|| reader.keep_reading(releases, settings.pause)));
        let served = connections::serve(listener, &responder);
        reading.cancel();
        served
    })
}

fn mapping(matrix: &Matrix<'_>) -> Result<mapping::Mapping> {
    let mut fields = fields::Fields::new()?;
    for path in matrix.workspace.entries(|manifest| &manifest.serve.ignore) {
        let ignored = fields.ignore(&path);
        ignored.map_err(|problem| problem.at(&path.origin()))?;
    }
    let kubelet = kubelet::Rules::new()?;
    Ok(mapping::Mapping { fields, kubelet })
}
