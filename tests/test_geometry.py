import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyloupe.core.geometry import Box
from skyloupe.core.regions import Region
from skyloupe.tools.patchify import (
    cascade_grid,
    complete_cover,
    fixed_grid,
    paper_patches,
    tile_pyramid,
)
from skyloupe.tools.spots import View, fuse, hot_spots

sides = st.integers(1, 3000)
images = st.builds(lambda w, h: Box(0, 0, w, h), sides, sides)
boxes = st.builds(lambda x, y, w, h: Box(x, y, x + w, y + h), sides, sides, sides, sides)


def coverage(windows, bounds):
    times = np.zeros((bounds.height, bounds.width), dtype=np.int16)
    for window in windows:
        assert window.area > 0
        assert window.clipped(bounds) == window
        times[window.y1 : window.y2, window.x1 : window.x2] += 1
    return times


@given(boxes, boxes)
def test_boxes_overlap_or_have_a_gap(a, b):
    assert a.iou(b) == b.iou(a)
    assert 0 <= a.iou(b) <= 1 == a.iou(a)
    assert not (a.overlap(b) and a.gap(b))
    assert Box.hull([a, b]).overlap(a) == a.area


@given(boxes, sides, images)
def test_a_square_stays_inside_the_image(box, side, bounds):
    square = box.square(side, bounds)
    assert square.width == square.height == min(side, bounds.width, bounds.height)
    assert square.clipped(bounds) == square


@given(images)
def test_every_pyramid_level_covers_the_image(bounds):
    levels = tile_pyramid(bounds)
    assert all(coverage(level, bounds).all() for level in levels)
    assert levels[0][0].longer_side <= 224
    assert levels[-1][0].longer_side >= min(bounds.width, bounds.height) / 1.3


@given(images)
def test_the_fixed_grid_covers_each_pixel_once(bounds):
    assert (coverage(fixed_grid(bounds), bounds) == 1).all()


def test_the_papers_patches():
    bounds = Box(0, 0, 5632, 4096)
    assert len(paper_patches(bounds)) == 385
    assert (coverage(cascade_grid(bounds), bounds) == 10).all()
    cover = complete_cover(Box(0, 0, 4000, 4000))
    widths = [patch.width for patch in cover]
    # Levels of 1, 2, 3, 4, 5, 7, 10 and 20 windows a side: the paper's "about 600", from 200 px.
    assert len(cover) == 604
    assert sorted(set(widths)) == [200, 400, 600, 800, 1000, 1400, 2000, 4000]


@pytest.mark.parametrize(
    ("point", "words"),
    [((0, 0), "upper left"), ((0.5, 0.5), "centre"), ((1, 0.5), "middle right"),
     ((0.5, 1), "bottom centre")],
)  # fmt: skip
def test_cells(point, words):
    assert Region.cell(point).words == words
    assert Region.cell(point).box.holds(point)


@given(st.integers(0, 13), st.integers(0, 13))
def test_a_hot_patch_is_found_where_it_is(row, column):
    heat = np.zeros((14, 14), dtype=np.float32)
    heat[row, column] = 9
    view = View(Box(100, 200, 548, 648), heat, whole=0)
    expected = Box(100 + 32 * column, 200 + 32 * row, 132 + 32 * column, 232 + 32 * row)
    assert hot_spots(view)[0].box == pytest.approx(expected)
    fused = fuse([view], Box(0, 0, 1024, 1024))
    y, x = np.unravel_index(fused.argmax(), fused.shape)
    assert expected.holds((8 * x + 4, 8 * y + 4))
