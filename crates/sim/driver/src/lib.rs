//! A preloaded library that stands in for the KFD driver and the device.
