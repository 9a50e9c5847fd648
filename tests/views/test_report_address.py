"""Finding one's way in the report: its address, reload and Back, and the menu on a phone."""

import re
from urllib.parse import parse_qs, quote

import pytest
from playwright.sync_api import expect

from pages import go_to, listed
from troubled import at

FAR = at("q30", 7)  # the 93rd row


def summary_of(page, name):
    return page.locator(f".case > summary:has(.id:text-is('{name}'))")


def cases_in_the_address(page):
    return parse_qs(page.evaluate("location.hash")[1:]).get("case", [])


def reload(page):
    page.reload()


def leave_and_come_back(page):
    page.goto("about:blank")
    page.go_back()


def filter_and_go_back(page):
    page.select_option("#show", "voided")
    page.go_back()


def settle(page):
    """A browser puts back the position that it remembers only once it has laid the page out."""
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")


@pytest.mark.parametrize("return_to_it", [reload, leave_and_come_back, filter_and_go_back])
def test_a_case_past_the_first_rows_is_found_again_in_its_place(read, return_to_it):
    page = read()
    page.click("#more")
    summary_of(page, FAR).click()
    for conversation in page.locator(".conversation > summary").all():  # these will be folded again
        conversation.click()
    page.locator(".permalink").scroll_into_view_if_needed()
    return_to_it(page)
    settle(page)
    expect(summary_of(page, FAR)).to_be_in_viewport()
    expect(page.locator("#list .case[open] .id")).to_have_text([FAR])
    expect(page.locator("#count")).to_have_text("Showing 100 of 123")


def test_a_reload_keeps_the_rows_and_charts_that_were_shown(read):
    page = read()
    page.click("#more-charts")
    page.click("#more")
    summary_of(page, FAR).scroll_into_view_if_needed()
    page.reload()
    expect(page.locator("#gallery figure")).to_have_count(12)
    expect(summary_of(page, FAR)).to_be_in_viewport()


def test_show_more_lists_a_linked_case_once(read):
    page = read(f"#case={quote(FAR)}")
    expect(page.locator("#linked .id")).to_have_text([FAR])
    page.click("#more")
    expect(page.locator(f".id:text-is('{FAR}')")).to_have_count(1)
    assert listed(page).index(FAR) == 92
    expect(page.locator("#list .case[open] .id")).to_have_text([FAR])
    expect(page.locator("#linked")).to_be_hidden()


def test_the_address_names_every_open_case(read):
    page = read()
    first, second, third = listed(page)[:3]
    for name in (first, second, third):
        summary_of(page, name).click()
    summary_of(page, third).click()
    expect(page).to_have_url(re.compile(f"{quote(second)}$"))
    assert cases_in_the_address(page) == [first, second]
    page.reload()
    expect(page.locator(".case[open] .id")).to_have_text([first, second])

    page.click("nav >> text=Summary")
    assert cases_in_the_address(page) == [first, second]
    summary_of(page, second).click()
    expect(page).to_have_url(re.compile(f"#case={quote(first)}$"))
    go_to(page, f"case={third}")
    expect(page.locator(".case[open] .id")).to_have_text([third])


def test_on_a_phone_the_menu_is_one_tap_away_and_back_returns(read):
    page = read(f"#run=gpt&case={quote(at('q9', 7))}", viewport={"width": 390, "height": 700})
    page.locator(".permalink").scroll_into_view_if_needed()
    position = page.evaluate("scrollY")
    expect(page.locator("nav")).not_to_be_in_viewport()
    expect(page.locator("#to-menu")).to_be_in_viewport(ratio=1)
    page.click("#to-menu")
    expect(page.locator("nav")).to_be_in_viewport(ratio=1)
    assert page.input_value("#run") == "gpt"
    page.go_back()
    settle(page)
    assert page.evaluate("scrollY") == position

    page.set_viewport_size({"width": 1280, "height": 700})
    expect(page.locator("#to-menu")).to_be_hidden()
    expect(page.locator("nav")).to_be_in_viewport()
