//! Reads the requests in access logs, one line at a time, and counts the lines that cannot be used.

mod fields;
mod lines;
mod nginx;
mod own;
mod prefix;
mod request;
mod summary;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use nginx::Format;
pub(crate) use request::{LoggedRequest, parse_host};
pub(crate) use summary::{Cause, Place, Summary, counted};

use crate::manifest::STDIN;
use crate::telemetry::NGINX_LOG_FORMAT;
use fields::Fields;
use lines::Lines;

pub(crate) struct RequestLog {
    pub paths: Vec<PathBuf>,
    /// These formats are tried before Gunwale's formats and ingress-nginx's default.
    pub formats: Vec<Format>,
    /// The host of the lines that have none.
    pub host: Option<String>,
    /// The scheme of the lines that have none.
    pub has_tls: Option<bool>,
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot read the log {0:?}: {1}")]
    Read(PathBuf, io::Error),
    #[error("--requests: no request can be replayed. {0}")]
    NoRequests(Summary),
}

impl RequestLog {
    /// Adds the `log-format-upstream` of ingress-nginx's ConfigMap.
    pub(crate) fn add_configured_format(&mut self, text: &str) {
        match text.parse() {
            Ok(format) => self.formats.push(format),
            Err(cause) => (self.notes).push(format!(
                "The ConfigMap's log-format-upstream is not used, because {cause}."
            )),
        }
    }

    /// `replay` gets each request, and may give a cause for which it cannot use the request.
    pub(crate) fn read(
        &self,
        mut replay: impl FnMut(&LoggedRequest<'_>, Place<'_>) -> Result<(), Cause>,
    ) -> Result<Summary, Error> {
        let default: Format = NGINX_LOG_FORMAT.parse().expect("it has $request");
        let mut summary = Summary::new(self.notes.clone());
        let (mut with_given_host, mut with_final_path) = (0, 0);
        for path in &self.paths {
            let failed = |error| Error::Read(path.clone(), error);
            let mut lines = Lines::open(path).map_err(failed)?;
            let file = match path == Path::new(STDIN) {
                true => Path::new("<stdin>"),
                false => path,
            };
            let lines_before = summary.lines;
            while let Some((line, text)) = lines.next().map_err(failed)? {
                let place = Place { file, line };
                let result = text.and_then(|text| {
                    let fields = self.fields(text, &default)?;
                    let mut request = LoggedRequest::new(&fields)?;
                    let takes_host = request.host.is_none() && self.host.is_some();
                    if takes_host {
                        request.host = self.host.as_deref().map(Into::into);
                    }
                    request.given_tls = self.has_tls.filter(|_| request.has_tls.is_none());
                    replay(&request, place)?;
                    with_given_host += u64::from(takes_host);
                    with_final_path += u64::from(request.may_be_rewritten);
                    Ok(())
                });
                summary.count(result, place);
            }
            if summary.lines == lines_before {
                summary.notes.push(format!("{file:?} is empty."));
            }
        }
        summary.note(with_given_host, "had no host, and got --requests-host");
        summary.note(
            with_final_path,
            "had only $uri, which nginx logs after it has rewritten the path. Log $request_uri too",
        );
        match summary.requests {
            0 => Err(Error::NoRequests(summary)),
            _ => Ok(summary),
        }
    }

    fn fields<'l>(&'l self, line: &'l str, default: &'l Format) -> Result<Fields<'l>, Cause> {
        // nginx's error log quotes requests, so a format might match a part of such a message.
        if prefix::is_message(line) {
            return Err(Cause::Message);
        }
        // A logged value has no raw CR, so these are several lines, and the last field would hide them.
        if line.contains('\r') {
            return Err(Cause::UnknownFormat);
        }
        let given = self.formats.iter().find_map(|format| format.read(line));
        let fields = (given.or_else(|| own::read(line))).or_else(|| default.read(line));
        fields.ok_or_else(|| match nginx::is_stream_line(line) {
            true => Cause::NotHttp,
            false => Cause::UnknownFormat,
        })
    }
}
