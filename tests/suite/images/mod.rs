mod boot;
mod build;
mod components;
mod in_pipeline;
mod layers;
mod linux;
mod signals;
mod upload;
