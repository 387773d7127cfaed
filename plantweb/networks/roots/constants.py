"""The outputs of the root network, which finds roots of any color and polarity in an RGB image."""

from pathlib import Path

ROOT_WEIGHTS_PATH = Path(__file__).with_name("weights.pt")
ROOT_STRIDE_PX = 2  # input pixels per output cell
INPUT_MULTIPLE_PX = 32  # an input's sides must be multiples of this
NOMINAL_ROOT_WIDTH_PX = 4.0  # the network is trained on roots from 1.3 to 26 pixels wide, and most are about this wide
HEADING_COUNT = 16  # over a full turn, from +x toward +y

# Output channels. All but the last are logits.
HEADING_CHANNELS = slice(0, HEADING_COUNT)  # a centerline that grows in each direction, so that a crossing has two
CENTERLINE_CHANNEL = 16
TIP_CHANNEL = 17
SOURCE_CHANNEL = 18  # where a plant's roots start
SHOOT_CHANNEL = 19  # a seed, stem or leaf
MAIN_CHANNEL = 20  # that the root here starts at a source, and is no lateral
LOG_WIDTH_CHANNEL = 21  # of the root here, relative to NOMINAL_ROOT_WIDTH_PX
ROOT_CHANNEL_COUNT = 22
