//! Listings come in pages, so that a long one never holds up placement.

/// Part of a listing. It may be empty and still have a `next`.
#[derive(Clone, Debug)]
pub struct Page<T, Cursor> {
    pub entries: Vec<T>,
    /// Pass this as `after` for the rest.
    pub next: Option<Cursor>,
}
