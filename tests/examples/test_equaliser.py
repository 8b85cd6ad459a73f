import signal

import httpx
import numpy as np
import pytest

from examples import equaliser

FLAT = dict.fromkeys(equaliser.SPACE, 0.0)


def test_a_simulated_listener_gets_twice_as_near_to_its_taste_as_a_flat_setting():
    best = equaliser.main(["--simulate", "--seed", "0"])
    assert equaliser.distance(best) < equaliser.distance(FLAT) / 2


def test_a_band_raises_its_own_frequency_and_the_level_stays():
    low, high = equaliser.BANDS[[2, 9]].astype(int)
    t = np.arange(equaliser.RATE) / equaliser.RATE
    tones = np.sin(2 * np.pi * low * t) + np.sin(2 * np.pi * high * t)
    raised = equaliser.equalise(tones, FLAT | {f"{high} Hz": 6.0})[1]
    spectrum = np.abs(np.fft.rfft(raised))
    assert 20 * np.log10(spectrum[high] / spectrum[low]) == pytest.approx(6)
    assert raised.std() == pytest.approx(equaliser.equalise(tones, FLAT)[1].std())


def test_the_page_plays_two_sounds_and_ctrl_c_prints_the_gains(monkeypatch, capsys):
    def vote_and_interrupt(link):
        try:
            address = link.partition("?")[0]
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                pages.append(client.post("api/question", json={"voter": "0" * 8}))
                asked = pages[0].json()
                tab = {"voter": "0" * 8, "study": asked["study"], "query": asked["id"]}
                client.post("api/answer", json={**tab, "entries": [["a"]]})
        finally:
            signal.raise_signal(signal.SIGINT)

    pages = []
    monkeypatch.setattr("webbrowser.open", vote_and_interrupt)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        equaliser.main([])
    finally:
        signal.signal(signal.SIGINT, before)
    assert pages[0].text.count("data:audio/wav") == 2
    assert capsys.readouterr().out.count(" dB") == 12
