//! What a rule does to a request before it is forwarded.

use std::rc::Rc;

use aws_lc_rs::digest::{SHA256, digest};
use http::header::LOCATION;
use http::{HeaderName, HeaderValue, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::affinity::Session;
use super::connection::DownstreamConnection;
use super::context::RequestContext;
use super::failure::Failure;
use super::identity::X_FORWARDED_CLIENT_CERT;
use super::routes::LocalRoute;
use super::variables::Variables;
use super::{compress, cors, mirror};
use crate::model::{
    ApplyWhen, Branch, Filter, HeaderEdit, Name, Segment, SplitPreference, Template, Test,
    Variable, bytes_as_text,
};
use crate::wire::{RequestHead, path_ambiguity};

/// RFC 8586.
static CDN_LOOP: HeaderName = HeaderName::from_static("cdn-loop");
/// A request may rightly pass a few of our installs, which all have the same name.
const MAX_PASSES: usize = 4;
const UNFIT_FOR_PATHS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'%')
    .add(b'?')
    .add(b'#')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    /// To the rule's action.
    Proceed,
    RedirectToHttps(StatusCode),
    /// With the body that is among the marks.
    Respond(StatusCode),
    /// The filter at which the marks are paused must wait for its verdict.
    Authenticate,
}

/// From the one at `start` on.
#[inline]
pub(super) fn apply(
    (route, start): (&Rc<LocalRoute>, usize),
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<Next, Failure> {
    match route.filters() {
        [] => Ok(Next::Proceed),
        all => Filtering {
            route,
            client,
            head,
            context,
        }
        .apply_each((0..).map(Some).zip(all).skip(start)),
    }
}

/// The one at `index` alone. `None` is a branch that is not taken.
pub(super) fn apply_one(
    (route, index): (&Rc<LocalRoute>, usize),
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<Option<Next>, Failure> {
    let mut filtering = Filtering {
        route,
        client,
        head,
        context,
    };
    match &route.filters()[index] {
        Filter::When(branch) if !filtering.takes(branch)? => Ok(None),
        Filter::When(branch) => filtering
            .apply_each(branch.then.iter().map(|filter| (None, filter)))
            .map(Some),
        filter => filtering.apply(filter, Some(index)).map(Some),
    }
}

/// Whether the rule's conditions, such as a snippet's `if`, would deny this request. Only the
/// filters that decide this are run, and they change nothing but `head` and `record`.
pub(super) fn conditions_deny(
    route: &Rc<LocalRoute>,
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> bool {
    let deciding = route.filters().iter().filter(|filter| {
        matches!(
            filter,
            Filter::When(_) | Filter::SetVariable(..) | Filter::VerifyClientCertificate(_)
        )
    });
    let mut filtering = Filtering {
        route,
        client,
        head,
        context,
    };
    match filtering.apply_each(deciding.map(|filter| (None, filter))) {
        Ok(Next::Respond(status)) => status.as_u16() >= 400,
        result => matches!(result, Err(Failure::Forbidden(_))),
    }
}

struct Filtering<'a> {
    route: &'a Rc<LocalRoute>,
    client: &'a DownstreamConnection,
    head: &'a mut RequestHead,
    context: &'a mut RequestContext,
}

impl Filtering<'_> {
    /// Each comes with its index in the rule, unless it is inside a branch.
    fn apply_each<'f>(
        &mut self,
        filters: impl Iterator<Item = (Option<usize>, &'f Filter)>,
    ) -> Result<Next, Failure> {
        for (index, filter) in filters {
            match self.apply(filter, index)? {
                Next::Proceed => {}
                next => return Ok(next),
            }
        }
        Ok(Next::Proceed)
    }

    fn apply(&mut self, filter: &Filter, index: Option<usize>) -> Result<Next, Failure> {
        let (client, head, context) = (self.client, &mut *self.head, &mut *self.context);
        let variables = Variables::new(client, head, context);
        let subrequest_route = || {
            Some(
                client
                    .worker
                    .routes
                    .get(self.route.subrequest_route(index?)?),
            )
        };
        match filter {
            Filter::RedirectToHttps(_) if context.client_info.used_tls => {}
            Filter::RedirectToHttps(status) => return Ok(Next::RedirectToHttps(*status)),
            Filter::Deny => return Err(Failure::Forbidden("no rule allows it")),
            Filter::AllowUpgrades(allowed) => check_upgrade(head, allowed)?,
            Filter::DetectLoops => detect_loop(head)?,
            Filter::IpAccess(ip_list)
                if ip_list.decision(context.address(client)) == Some(false) =>
            {
                return Err(Failure::Forbidden("its address is not allowed"));
            }
            Filter::IpAccess(_) => {}
            Filter::RateLimit(limit) => {
                let permit = client
                    .worker
                    .limiter
                    .admit(limit, context.address(client))?;
                context.filter_state().permits.extend(permit);
            }
            Filter::Authenticate(_) => {
                context.filter_state().paused_at = index.ok_or(Failure::RuleRefused)?;
                context.filter_state().body_filters();
                return Ok(Next::Authenticate);
            }
            Filter::VerifyClientCertificate(policy) => {
                context.filter_state().certificate_status = match &client.identity {
                    None => "NONE",
                    Some(_) if client.is_verified_by(policy) => "SUCCESS",
                    Some(_) => "FAILED:unable to verify the first certificate",
                }
            }
            Filter::PassClientIdentity => {
                match client.identity.as_ref().and_then(|one| one.description()) {
                    Some(identity) => drop(
                        head.headers
                            .insert(&X_FORWARDED_CLIENT_CERT, identity.clone()),
                    ),
                    None => drop(head.headers.remove(&X_FORWARDED_CLIENT_CERT)),
                }
            }

            Filter::When(branch) => return self.branch(branch),
            Filter::SetVariable(name, value) => {
                let value = variables.bytes(value)?;
                context.filter_state().charge(value.len())?;
                context.filter_state().variables.insert(name.clone(), value);
            }
            Filter::Respond(answer) => {
                context.filter_state().answer = variables.bytes(&answer.body)?.into();
                return redirect(
                    answer.status,
                    answer.location.as_ref(),
                    client,
                    head,
                    context,
                );
            }
            Filter::Cors(cors) => {
                let edits = cors::response_edits(cors, head).into_iter();
                context
                    .filter_state()
                    .response_edits
                    .extend(edits.map(|edit| (edit, ApplyWhen::Always)));
                if cors::is_preflight(head) {
                    return Ok(Next::Respond(StatusCode::OK));
                }
            }

            Filter::RequestHeader(edit) => edit.apply(&mut head.headers),
            Filter::SetRequestHeader(name, value) => {
                let value = variables.header(value)?;
                HeaderEdit::RemoveAlike(name.clone()).apply(&mut head.headers);
                if let Some(value) = value {
                    context.filter_state().charge(value.len())?;
                    drop(head.headers.try_insert(name, value));
                }
            }
            Filter::SetHost(host) => self.set_host(host.clone()),
            Filter::SetHostFromTemplate(host) => variables
                .header(host)?
                .into_iter()
                .for_each(|host| self.set_host(host)),
            Filter::SetPath(edit) => {
                let (path, query) = head.target.split_at(head.path().len());
                let path = edit.apply(path);
                // A backend could follow `..` out of the folder that the rewrite names.
                if path_ambiguity::has_parent_segment(&path) {
                    return Err(Failure::AmbiguousPath);
                }
                let target = format!("{path}{query}");
                self.set_target(target);
            }
            Filter::SetTarget(target) => {
                let target = variables.target(target)?;
                self.set_target(target);
            }
            Filter::MatchAs(host) => context.filter_state().matched_as = Some(host.clone()),

            Filter::EditResponseHeader(response_edit) if index.is_none() => context
                .filter_state()
                .branch_edits
                .push(response_edit.clone()),
            Filter::ResponseHeader(_) | Filter::EditResponseHeader(_) => {
                let response_filter_routes = &mut context.filter_state().response_filter_routes;
                if response_filter_routes
                    .last()
                    .is_none_or(|last| !Rc::ptr_eq(last, self.route))
                {
                    response_filter_routes.push(self.route.clone());
                }
            }

            Filter::SessionAffinity(affinity) => {
                context.filter_state().session = Some(Session::read(affinity, &head.headers))
            }
            Filter::Hash(key, among) => {
                let sum = digest(&SHA256, &variables.bytes(key)?);
                context.filter_state().hash = sum
                    .as_ref()
                    .first_chunk()
                    .map(|start| (u64::from_be_bytes(*start), *among));
            }
            Filter::PreferBackend(SplitPreference::AwayFromEmpty) => {
                context.filter_state().avoids_empty_shares = true
            }
            Filter::PreferBackend(split_preference) => drop(
                context
                    .filter_state()
                    .split_preference
                    .get_or_insert(*split_preference),
            ),
            Filter::Mirror(settings) => {
                mirror::copy(settings, subrequest_route(), client, head, context)
            }

            Filter::LimitBody(most) => match head.content_length {
                Some(length) if length > *most => return Err(Failure::BodyTooLarge),
                None if head.has_body => {
                    context.filter_state().body_filters().max_body_size = Some(*most)
                }
                _ => {}
            },
            Filter::BufferRequest if head.has_body && head.content_length.is_none() => {
                context.filter_state().body_filters().buffers_body = true
            }
            Filter::BufferRequest => {}
            Filter::Compress(compression) if compress::is_accepted(compression.coding, head) => {
                context
                    .filter_state()
                    .body_filters()
                    .compression
                    .get_or_insert_with(|| compression.clone());
            }
            Filter::Compress(_) => {}
            Filter::LimitBandwidth(bandwidth_limit) => {
                context.filter_state().body_filters().bandwidth_limit = Some(*bandwidth_limit)
            }
            Filter::ErrorPages(pages) => {
                context.filter_state().body_filters().error_pages =
                    subrequest_route().map(|subrequest_route| (pages.clone(), subrequest_route))
            }
            Filter::Label(_) => drop(context.filter_state()),
            Filter::SkipAccessLog => context.filter_state().skips_access_log = true,
            Filter::SendProxyProtocol => context.filter_state().sends_proxy_protocol = true,
        }
        Ok(Next::Proceed)
    }

    fn branch(&mut self, branch: &Branch) -> Result<Next, Failure> {
        match self.takes(branch)? {
            true => self.apply_each(branch.then.iter().map(|filter| (None, filter))),
            false => Ok(Next::Proceed),
        }
    }

    fn takes(&mut self, branch: &Branch) -> Result<bool, Failure> {
        let variables = Variables::new(self.client, self.head, self.context);
        let subject = variables.bytes(&branch.subject)?;
        let holds = match &branch.test {
            Test::Is(other) => subject == variables.bytes(other)?,
            Test::IsSet => !matches!(&subject[..], b"" | b"0"),
            Test::Matches(search) => {
                let is_path = matches!(
                    branch.subject.segments(),
                    [Segment::Variable(Variable::DecodedPath, _)]
                );
                let subject = match is_path {
                    true => bytes_as_text(&subject).into(),
                    // Lossy, or a stray byte would carry a request past a test that refuses it.
                    false => String::from_utf8_lossy(&subject),
                };
                let groups = search.groups(&subject).map_err(|_| Failure::UNDECIDED)?;
                let keep = |group: &str| match is_path {
                    true => {
                        let bytes = Vec::from_iter(group.chars().map(|byte| byte as u8));
                        percent_encode(&bytes, UNFIT_FOR_PATHS).collect()
                    }
                    false => group.to_owned(),
                };
                groups
                    .inspect(|groups| self.context.filter_state().groups = groups.map(keep).into())
                    .is_some()
            }
        };
        Ok(holds != branch.is_negated)
    }

    fn set_host(&mut self, host: HeaderValue) {
        let (asked_for, filter_state) = (self.head.host.replace(host), self.context.filter_state());
        filter_state.host = filter_state.host.take().or(asked_for);
    }

    fn set_target(&mut self, target: String) {
        let asked_for = std::mem::replace(&mut self.head.target, target);
        self.context.filter_state().target.get_or_insert(asked_for);
    }
}

pub(super) fn redirect(
    status: StatusCode,
    location: Option<&Template>,
    client: &DownstreamConnection,
    head: &RequestHead,
    context: &mut RequestContext,
) -> Result<Next, Failure> {
    if let Some(location) = location {
        let url = Variables::new(client, head, context).url(location)?;
        let url = url
            .try_into()
            .map_err(|_| Failure::BadRequest("invalid target"))?;
        context
            .filter_state()
            .response_edits
            .push((HeaderEdit::Set(LOCATION, url), ApplyWhen::Always));
    }
    Ok(Next::Respond(status))
}

fn check_upgrade(head: &RequestHead, allowed: &[Name]) -> Result<(), Failure> {
    let Some(asked) = &head.upgrade else {
        return Ok(());
    };
    match allowed
        .iter()
        .any(|name| name.as_bytes().eq_ignore_ascii_case(asked.as_bytes()))
    {
        true => Ok(()),
        false => Err(Failure::Forbidden("this upgrade is not switched on")),
    }
}

pub(super) fn detect_loop(head: &mut RequestHead) -> Result<(), Failure> {
    let mark = HeaderValue::from_static("gunwale");
    let passes = (head.headers.get_all(&CDN_LOOP).iter())
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b','))
        .filter(|member| member.trim_ascii() == mark.as_bytes());
    if passes.count() >= MAX_PASSES {
        return Err(Failure::Loop);
    }
    head.headers.append(&CDN_LOOP, mark);
    Ok(())
}
