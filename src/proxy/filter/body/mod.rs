//! Filters that act on a body. They only register here, and `request/body_filters.rs` applies them.

mod compress;
pub(crate) mod request;
pub(crate) mod response;

use super::FilterContext;
use crate::model::BodyFilter;
use crate::proxy::error::failure::Failure;

pub(crate) fn register(filter: &BodyFilter, scope: &mut FilterContext<'_>) -> Result<(), Failure> {
    let length = scope.head.content_length;
    let is_streamed = scope.head.has_body && length.is_none();
    match filter {
        BodyFilter::LimitRequest(most) if length > Some(*most) => {
            return Err(Failure::BodyTooLarge);
        }
        BodyFilter::LimitRequest(most) if is_streamed => {
            scope.state().body_filters().max_body_size = Some(*most)
        }
        BodyFilter::BufferRequest if is_streamed => {
            scope.state().body_filters().buffers_body = true
        }
        BodyFilter::Compress(settings) if compress::is_accepted(settings.coding, scope.head) => {
            let chosen = &mut scope.state().body_filters().compression;
            chosen.get_or_insert_with(|| settings.clone());
        }
        BodyFilter::LimitRequest(_) | BodyFilter::BufferRequest | BodyFilter::Compress(_) => {}
        BodyFilter::LimitBandwidth(limit) => {
            scope.state().body_filters().bandwidth_limit = Some(*limit)
        }
        BodyFilter::ErrorPages(pages) => {
            let route = scope.subrequest_route(&pages.backend);
            scope.state().body_filters().error_pages = route.map(|route| (pages.clone(), route));
        }
    }
    Ok(())
}
