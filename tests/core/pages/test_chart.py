from idum.pages.chart import Chart, Series


def test_ticks_span_the_intervals_and_have_short_labels():
    chart = Chart("", "", "", [Series("", [0, 950_000], [0, 10], [0, -160_000], [0, 260_000])])
    assert [chart.label(tick) for tick in chart.y_ticks] == [
        "-200k",
        "-100k",
        "0",
        "100k",
        "200k",
        "300k",
    ]
    assert chart.label(chart.x_ticks[-1]) == "1m"
