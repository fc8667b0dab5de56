import json

import numpy as np
import pytest

from runoff_cli.data.catchments import find_catchments, load_record
from runoff_cli.data.requirements import RecordRequirements
from runoff_cli.data.source import DataSource, Thiessen
from runoff_cli.data.thiessen import compute_thiessen_weights
from runoff_cli.errors import UserError


def make_box(west, south, east, north):
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


@pytest.fixture
def make_network(tmp_path):
    def write_outline(rings, gauges, **keys):
        feature = {"type": "Feature", "properties": {}, "geometry": {"type": "Polygon", "coordinates": rings}}
        (tmp_path / "o.json").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
        return Thiessen(outline=str(tmp_path / "o.json"), gauges=dict(zip("abcd", gauges, strict=False)), **keys)

    return write_outline


def compute_weights(network):
    return list(compute_thiessen_weights(network).values())


def test_weights_of_square_match_analytic_solution(make_network):
    # The bisectors are x = 2, y = 2 and y = x: gauge a has a quarter, and b and c split the rest equally.
    square = make_network([make_box(0, 0, 4, 4)], [(1, 1), (3, 1), (1, 3), (40, 40)], coordinates="projected")
    assert compute_weights(square) == pytest.approx([4 / 16, 6 / 16, 6 / 16, 0])


def test_weights_exclude_holes_and_include_outside_gauges(make_network):
    # The bisector is x = 1000; the hole removes 1 km2 from the 6 km2 east of it.
    rings = [make_box(0, 0, 4000, 2000), make_box(2000, 500, 3000, 1500)]
    assert compute_weights(make_network(rings, [(-1000, 1000), (3000, 1000)])) == pytest.approx([2 / 7, 5 / 7])


@pytest.mark.parametrize("west", [10, 179.5])
def test_weights_in_degrees_match_spherical_quadrature(make_network, west):
    gauges = np.array([(west + 0.1, 60.1), (west + 0.9, 60.3), (west + 0.4, 60.9)])
    longitude, latitude = np.radians(
        np.meshgrid(west + (np.arange(300) + 0.5) / 300, 60 + (np.arange(300) + 0.5) / 300)
    )
    cosines = [
        np.sin(y) * np.sin(latitude) + np.cos(y) * np.cos(latitude) * np.cos(longitude - x)
        for x, y in np.radians(gauges)
    ]
    areas = np.bincount(np.argmax(cosines, axis=0).ravel(), np.cos(latitude).ravel())
    east = (west + 181) % 360 - 180
    network = make_network([make_box(west, 60, east, 61)], gauges.tolist())
    assert compute_weights(network) == pytest.approx(areas / areas.sum(), abs=0.003)


@pytest.mark.parametrize(
    ("gauges", "message"), [([(60.2, 10.2), (60.7, 10.7)], "longitude, latitude"), ([(10, 60)] * 2, "same position")]
)
def test_invalid_gauge_positions_are_rejected(make_network, gauges, message):
    with pytest.raises(UserError, match=message):
        compute_weights(make_network([make_box(10, 60, 11, 61)], gauges))


def test_record_stores_and_applies_weights(make_network, tmp_path):
    (tmp_path / "r.csv").write_text("date,a,b,q\n2000-01-01,4,8,1\n2000-01-02,0,4,2\n")
    thiessen = make_network([make_box(0, 0, 4000, 1000)], [(0, 500), (2000, 500)])
    source = DataSource(path=str(tmp_path / "r.csv"), target="q", thiessen=thiessen)
    record = load_record(find_catchments(source)[0], RecordRequirements(inputs=["precipitation"]))
    assert record.gauge_weights == pytest.approx({"a": 0.25, "b": 0.75})
    assert record.series["precipitation"] == pytest.approx([7, 3])
