//! Filters that act on a body. They only register here, and `request/body_filters.rs` applies them.

pub(crate) mod buffered;
mod codec;
pub(super) mod compress;
mod encoder;
pub(crate) mod grpc_web;
mod grpc_web_codec;
pub(crate) mod request;
pub(crate) mod response;

use super::{Decision, FilterContext, FilterStatus, mirror};
use crate::model::BodyFilter;
use crate::proxy::error::failure::Failure;
use grpc_web::GrpcWebCall;

pub(crate) fn read_request<'filter, 'ctx>(
    most: u64,
    ctx: &FilterContext<'_>,
) -> Result<FilterStatus<'filter, 'ctx>, Failure> {
    let state = ctx.context.filter_state.as_ref();
    let earlier = state.and_then(|state| state.body_filters.as_ref());
    let most = most.min(earlier.and_then(|all| all.max_body_size).unwrap_or(most));
    let read = earlier.and_then(|all| all.whole_body.as_ref());
    let length = read.map(|read| read.data.len() as u64);
    if length.or(ctx.head.content_length) > Some(most) || read.is_some_and(|read| read.is_partial) {
        return Err(Failure::BodyTooLarge);
    }
    Ok(match ctx.head.has_body && read.is_none() {
        true => FilterStatus::ReadBody(most),
        false => FilterStatus::Done(Decision::Continue),
    })
}

pub(crate) fn read_request_start<'filter, 'ctx>(
    length: u64,
    ctx: &mut FilterContext<'_>,
) -> FilterStatus<'filter, 'ctx> {
    if !ctx.head.has_body || ctx.state().body_filters().whole_body.is_some() {
        return FilterStatus::Done(Decision::Continue);
    }
    ctx.state().body_filters().reads_only_start = true;
    FilterStatus::ReadBody(length)
}

pub(crate) fn register(filter: &BodyFilter, ctx: &mut FilterContext<'_>) -> Result<(), Failure> {
    let length = ctx.head.content_length;
    let is_streamed = ctx.head.has_body && length.is_none();
    match filter {
        BodyFilter::LimitRequest(most) if length > Some(*most) => {
            return Err(Failure::BodyTooLarge);
        }
        BodyFilter::LimitRequest(most) if is_streamed => {
            let limit = &mut ctx.state().body_filters().max_body_size;
            *limit = Some(limit.map_or(*most, |other| other.min(*most)));
        }
        BodyFilter::BufferRequest
            if is_streamed || (length <= Some(mirror::MAX_BODY) && is_mirrored(ctx)) =>
        {
            ctx.state().body_filters().buffers_body = true
        }
        BodyFilter::Compress(settings) => compress::register(settings, ctx),
        BodyFilter::LimitRequest(_) | BodyFilter::BufferRequest => {}
        BodyFilter::GrpcWeb if GrpcWebCall::of(ctx.head).is_some() => {
            ctx.state().body_filters().converts_grpc_web = true
        }
        BodyFilter::GrpcWeb | BodyFilter::ReadRequest(_) | BodyFilter::ReadRequestStart(_) => {}
        BodyFilter::LimitBandwidth(limit) => {
            ctx.state().body_filters().bandwidth_limit = Some(*limit)
        }
        BodyFilter::ErrorPages(pages) => {
            let route = ctx.context.route.clone();
            ctx.state().body_filters().error_pages = route.map(|route| (pages.clone(), route));
        }
    }
    Ok(())
}

fn is_mirrored(ctx: &FilterContext<'_>) -> bool {
    let state = ctx.context.filter_state.as_ref();
    (state.and_then(|state| state.body_filters.as_ref())).is_some_and(|all| !all.copies.is_empty())
}
