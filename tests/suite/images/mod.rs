mod components;
mod linux;
