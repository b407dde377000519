"""A model's C as an Arduino library, with an example sketch."""

import re
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from sklearn.base import is_classifier

from jointfit.export.c.source import Source
from jointfit.version import __version__

COMMENT = b"An Arduino library that jointfit wrote."
PROPERTIES = """\
name={library}
version=1.0.0
author=jointfit {version}
maintainer=
sentence=A trained model.
paragraph=The comment at the top of {library}.h says how to call it.
category=Data Processing
url=
architectures=*
includes={library}.h
"""
SKETCH = """\
#include <{library}.h>

void setup() {{
    Serial.begin(9600);
    Serial.println({name}_self_test() ? F("The self-test failed.") : F("The self-test passed."));
}}

void loop() {{
    // Put your own row here. {library}.h lists its columns.
{row}
{answer}
    delay(1000);
}}
"""
LABEL = """\
    const int label = {call});
    {unknown}if (label < 0) Serial.println(F("refused"));
    else Serial.println((const __FlashStringHelper *)JOINTFIT_STRING({name}_classes[label]));"""
VERDICT = """\
    const int label = {call});
    Serial.println(label < 0 ? F("refused") : label ? F("ordinary") : F("outlier"));"""
VALUES = """\
    float y[{width}];
    if ({call}, y) < 0) Serial.println(F("refused"));
    else for (int j = 0; j < {width}; j++) Serial.println(y[j], 4);"""
STREAM = """\
#include <{library}.h>

{name}_stream stream;

void setup() {{
    Serial.begin(9600);
    {name}_reset(&stream);
}}

void loop() {{
    // Read one value of each channel here, at the rate and in the units of training.
    {kind} sample[{upper}_N_CHANNELS] = {{0}};
    if (!{name}_push(&stream, sample)) return;
{answer}
}}
"""


def library(source: Source, title: str) -> bytes:
    """Return the zip file that the Arduino IDE installs."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,62}", title, re.ASCII):
        raise ValueError(
            f"An Arduino library cannot be called {title!r}. Use up to 63 ASCII letters, digits, "
            "dots, dashes and underscores."
        )
    header, code = source.pair(f"{title}.h")
    files = {
        "library.properties": PROPERTIES.format(library=title, version=__version__),
        f"src/{title}.h": header,
        f"src/{title}.c": code,
        "examples/Predict/Predict.ino": _sketch(source, title),
    }
    with ZipFile(stream := BytesIO(), "w") as archive:
        archive.comment = COMMENT
        for path, text in files.items():
            entry = ZipInfo(f"{title}/{path}")  # which has no time, so that exports repeat
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, text, ZIP_DEFLATED)
    return stream.getvalue()


def _sketch(source: Source, title: str) -> str:
    name, method = source.name, source.methods[0]
    rows = {
        "x": 'const char *x = "a text";'
        if source.takes_text
        else f"float x[{name.upper()}_N_FEATURES] = {{0}};",
        "texts": f"const char *texts[{len(source.texts)}] = {{0}};",
        "dates": f"int64_t dates[{len(source.dates)}] = {{0}};",
    }
    streams, is_whole = "push" in source.methods, "predict_int" in source.methods
    call = f"{name}_{method}({', '.join(source.inputs)}"
    call = f"{name}_predict_stream(&stream" if streams else call
    label = LABEL if is_classifier(source.program.model) else VERDICT
    answer = (label if source.program.gives_index(method) else VALUES).format(
        unknown=f'if (label == {name.upper()}_UNKNOWN) Serial.println(F("unknown"));\n    else '
        * source.program.marks_unknown,
        call=call,
        name=name,
        width=source.program.outputs[method].width,
    )
    if streams:  # whose self-test would need a whole window in RAM
        answer = answer.replace("float y", "int32_t y").replace(", 4)", ")") if is_whole else answer
        kind = "int16_t" if is_whole else "float"
        return STREAM.format(library=title, name=name, upper=name.upper(), kind=kind, answer=answer)
    row = "\n".join(f"    {rows[argument]}" for argument in source.inputs)
    return SKETCH.format(library=title, name=name, row=row, answer=answer)
