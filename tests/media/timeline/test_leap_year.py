from datetime import date, timedelta

import numpy as np
import pytest

from plantweb.media.timeline.name_times import read_name_times


@pytest.mark.parametrize("year", [2027, 2028])
@pytest.mark.parametrize("step_days", [1, 2, 3, 7])
@pytest.mark.parametrize("pattern", ["%b%d", "%m_%d__10_00_00"])
def test_names_without_year_keep_even_steps_across_end_of_february(year, step_days, pattern):
    dates = [date(year, 2, 28) + timedelta(step_days * index) for index in range(-3, 4)]
    (reading,) = read_name_times([day.strftime(pattern).lower() for day in dates])
    assert np.diff(reading.times_s).tolist() == [step_days * 86400] * 6
