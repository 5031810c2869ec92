mod fetches;
mod guards;
mod node;
mod tez;
