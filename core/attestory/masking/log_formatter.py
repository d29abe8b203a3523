"""Keep secrets out of a server's diagnostic log."""

import logging
import traceback
from typing import Any, override

from attestory.masking.text import mask_text


class MaskingFormatter(logging.Formatter):
    """Masks messages, and omits an exception's own text, which can quote its input."""

    @override
    def formatMessage(self, record: logging.LogRecord) -> str:
        return mask_text(super().formatMessage(record))

    @override
    def formatException(self, ei: Any) -> str:
        error_type, _, frames = ei
        return "".join([*traceback.format_tb(frames), getattr(error_type, "__name__", "")])


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(MaskingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
