"""A calibration's steps in torch, on any device. Only this package and the interfaces on it import torch."""
