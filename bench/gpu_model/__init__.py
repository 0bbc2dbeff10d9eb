"""What the gpu family would cost on a card, estimated with no card.

`bank` plans for a described card, `sampling` runs single work-groups under Oclgrind with the
plugin in meter.cpp, and `pricing` turns those counts into microseconds. Nothing here has been
calibrated on hardware, so every figure is modelled.
"""
