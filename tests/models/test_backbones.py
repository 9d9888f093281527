from types import SimpleNamespace

import pytest
import timm
import torch

from crowsight.core.errors import CrowsightError
from crowsight.models.backbones import Backbone
from crowsight.models.detector import Blueprint


@pytest.fixture
def hub_fails_with(monkeypatch):
    def fail(error):
        def create(name, pretrained, **settings):
            if pretrained:
                raise FileNotFoundError("not in the cache") from error
            return real(name, **settings)

        real = timm.create_model
        monkeypatch.setattr(timm, "create_model", create)

    return fail


@pytest.mark.parametrize("bands", [1, 3, 4, 8])
def test_any_bands_give_the_maps_that_it_declares(bands):
    backbone = Backbone("test_resnet", Blueprint(1, bands), strides=(8, 32))
    shapes = [tuple(maps.shape[1:]) for maps in backbone(torch.zeros(1, bands, 64, 96))]
    assert shapes == [(backbone.channels[0], 8, 12), (backbone.channels[1], 2, 3)]
    assert not backbone.pretrained


def test_a_failed_download_names_the_way_out(hub_fails_with):
    hub_fails_with(ConnectionError())
    with pytest.raises(CrowsightError, match=r"test_resnet.*--no-pretrained"):
        Backbone("test_resnet", Blueprint(1, pretrained=True), strides=(32,))


def test_weights_that_are_not_on_offer_mean_a_start_from_scratch(hub_fails_with):
    refusal = OSError()
    refusal.response = SimpleNamespace(status_code=404)
    hub_fails_with(refusal)
    assert not Backbone("test_resnet", Blueprint(1, pretrained=True), strides=(32,)).pretrained
