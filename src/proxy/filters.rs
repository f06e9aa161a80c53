//! What a rule does to a request before it is forwarded.

use std::rc::Rc;

use aws_lc_rs::digest::{SHA256, digest};
use http::header::LOCATION;
use http::{HeaderName, HeaderValue, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::affinity::Session;
use super::connection::Client;
use super::facts::Facts;
use super::failure::Failure;
use super::identity::X_FORWARDED_CLIENT_CERT;
use super::record::Record;
use super::routes::LocalRoute;
use super::{compress, cors, mirror};
use crate::model::{
    Branch, Fact, Filter, HeaderEdit, Name, Occasion, Piece, Steer, Template, Test, bytes_as_text,
};
use crate::wire::{RequestHead, readings};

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
    Answer(StatusCode),
    /// The filter at which the marks are paused must wait for its verdict.
    Authenticate,
}

/// From the one at `start` on.
#[inline]
pub(super) fn apply(
    (route, start): (&Rc<LocalRoute>, usize),
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Next, Failure> {
    match route.filters() {
        [] => Ok(Next::Proceed),
        all => Filtering {
            route,
            client,
            head,
            record,
        }
        .apply_each((0..).map(Some).zip(all).skip(start)),
    }
}

/// The one at `index` alone. `None` is a branch that is not taken.
pub(super) fn apply_one(
    (route, index): (&Rc<LocalRoute>, usize),
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Option<Next>, Failure> {
    let mut filtering = Filtering {
        route,
        client,
        head,
        record,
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
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> bool {
    let deciding = route.filters().iter().filter(|filter| {
        matches!(
            filter,
            Filter::When(_) | Filter::Let(..) | Filter::CheckClient(_)
        )
    });
    let mut filtering = Filtering {
        route,
        client,
        head,
        record,
    };
    match filtering.apply_each(deciding.map(|filter| (None, filter))) {
        Ok(Next::Answer(status)) => status.as_u16() >= 400,
        result => matches!(result, Err(Failure::Forbidden(_))),
    }
}

struct Filtering<'a> {
    route: &'a Rc<LocalRoute>,
    client: &'a Client,
    head: &'a mut RequestHead,
    record: &'a mut Record,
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
        let (client, head, record) = (self.client, &mut *self.head, &mut *self.record);
        let facts = Facts::new(client, head, record);
        let aide = || Some(client.worker.routes.get(self.route.aide(index?)?));
        match filter {
            Filter::RedirectToHttps(_) if record.sender.used_tls => {}
            Filter::RedirectToHttps(status) => return Ok(Next::RedirectToHttps(*status)),
            Filter::Deny => return Err(Failure::Forbidden("no rule allows it")),
            Filter::OnlyUpgrades(allowed) => check_upgrade(head, allowed)?,
            Filter::StopLoops => mark_pass(head)?,
            Filter::Screen(screen) if screen.verdict(record.address(client)) == Some(false) => {
                return Err(Failure::Forbidden("its address is not allowed"));
            }
            Filter::Screen(_) => {}
            Filter::Limit(limit) => {
                let seat = client.worker.limiter.admit(limit, record.address(client))?;
                record.marks().seats.extend(seat);
            }
            Filter::Authenticate(_) => {
                record.marks().paused_at = index.ok_or(Failure::RuleRefused)?;
                record.marks().care();
                return Ok(Next::Authenticate);
            }
            Filter::CheckClient(policy) => {
                record.marks().certificate_verdict = match &client.identity {
                    None => "NONE",
                    Some(_) if client.is_vouched_for(policy) => "SUCCESS",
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
            Filter::Let(name, value) => {
                let value = facts.bytes(value)?;
                record.marks().charge(value.len())?;
                record.marks().variables.insert(name.clone(), value);
            }
            Filter::Answer(answer) => {
                record.marks().answer = facts.bytes(&answer.body)?.into();
                return redirect(
                    answer.status,
                    answer.location.as_ref(),
                    client,
                    head,
                    record,
                );
            }
            Filter::Cors(cors) => {
                let edits = cors::reply_edits(cors, head).into_iter();
                record
                    .marks()
                    .reply_edits
                    .extend(edits.map(|edit| (edit, Occasion::Always)));
                if cors::is_preflight(head) {
                    return Ok(Next::Answer(StatusCode::OK));
                }
            }

            Filter::Request(edit) => edit.apply(&mut head.headers),
            Filter::Tell(name, value) => {
                let value = facts.header(value)?;
                HeaderEdit::RemoveAlike(name.clone()).apply(&mut head.headers);
                if let Some(value) = value {
                    record.marks().charge(value.len())?;
                    drop(head.headers.try_insert(name, value));
                }
            }
            Filter::SetHost(host) => self.set_host(host.clone()),
            Filter::TellHost(host) => facts
                .header(host)?
                .into_iter()
                .for_each(|host| self.set_host(host)),
            Filter::SetPath(edit) => {
                let (path, query) = head.target.split_at(head.path().len());
                let path = edit.apply(path);
                // A backend could follow `..` out of the folder that the rewrite names.
                if readings::has_parent_segment(&path) {
                    return Err(Failure::AmbiguousPath);
                }
                let target = format!("{path}{query}");
                self.set_target(target);
            }
            Filter::SetTarget(target) => {
                let target = facts.target(target)?;
                self.set_target(target);
            }
            Filter::MatchAs(host) => record.marks().matched_as = Some(host.clone()),

            Filter::Amend(amendment) if index.is_none() => {
                record.marks().amendments.push(amendment.clone())
            }
            Filter::Reply(_) | Filter::Amend(_) => {
                let replying = &mut record.marks().replying;
                if replying
                    .last()
                    .is_none_or(|last| !Rc::ptr_eq(last, self.route))
                {
                    replying.push(self.route.clone());
                }
            }

            Filter::Stick(affinity) => {
                record.marks().session = Some(Session::read(affinity, &head.headers))
            }
            Filter::Hash(key, among) => {
                let sum = digest(&SHA256, &facts.bytes(key)?);
                record.marks().hash = sum
                    .as_ref()
                    .first_chunk()
                    .map(|start| (u64::from_be_bytes(*start), *among));
            }
            Filter::Steer(Steer::AwayFromEmpty) => record.marks().avoids_empty_shares = true,
            Filter::Steer(steer) => drop(record.marks().steer.get_or_insert(*steer)),
            Filter::Mirror(settings) => mirror::copy(settings, aide(), client, head, record),

            Filter::LimitBody(most) => match head.content_length {
                Some(length) if length > *most => return Err(Failure::BodyTooLarge),
                None if head.has_body => record.marks().care().max_body_size = Some(*most),
                _ => {}
            },
            Filter::GatherBody if head.has_body && head.content_length.is_none() => {
                record.marks().care().gathers_body = true
            }
            Filter::GatherBody => {}
            Filter::Compress(compression) if compress::is_accepted(compression.coding, head) => {
                record
                    .marks()
                    .care()
                    .compression
                    .get_or_insert_with(|| compression.clone());
            }
            Filter::Compress(_) => {}
            Filter::Pace(pace) => record.marks().care().pace = Some(*pace),
            Filter::ErrorPages(pages) => {
                record.marks().care().error_pages = aide().map(|aide| (pages.clone(), aide))
            }
            Filter::Label(_) => drop(record.marks()),
            Filter::Unlogged => record.marks().is_unlogged = true,
            Filter::AnnounceClient => record.marks().announces_client = true,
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
        let facts = Facts::new(self.client, self.head, self.record);
        let subject = facts.bytes(&branch.subject)?;
        let holds = match &branch.test {
            Test::Is(other) => subject == facts.bytes(other)?,
            Test::IsSet => !matches!(&subject[..], b"" | b"0"),
            Test::Matches(search) => {
                let is_path =
                    matches!(branch.subject.pieces(), [Piece::Fact(Fact::DecodedPath, _)]);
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
                    .inspect(|groups| self.record.marks().groups = groups.map(keep).into())
                    .is_some()
            }
        };
        Ok(holds != branch.is_negated)
    }

    fn set_host(&mut self, host: HeaderValue) {
        let (asked_for, marks) = (self.head.host.replace(host), self.record.marks());
        marks.host = marks.host.take().or(asked_for);
    }

    fn set_target(&mut self, target: String) {
        let asked_for = std::mem::replace(&mut self.head.target, target);
        self.record.marks().target.get_or_insert(asked_for);
    }
}

pub(super) fn redirect(
    status: StatusCode,
    location: Option<&Template>,
    client: &Client,
    head: &RequestHead,
    record: &mut Record,
) -> Result<Next, Failure> {
    if let Some(location) = location {
        let url = Facts::new(client, head, record).url(location)?;
        let url = url
            .try_into()
            .map_err(|_| Failure::BadRequest("invalid target"))?;
        record
            .marks()
            .reply_edits
            .push((HeaderEdit::Set(LOCATION, url), Occasion::Always));
    }
    Ok(Next::Answer(status))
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

pub(super) fn mark_pass(head: &mut RequestHead) -> Result<(), Failure> {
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
