mod components;
mod boot;
mod build;
mod layers;
mod linux;
mod signals;
