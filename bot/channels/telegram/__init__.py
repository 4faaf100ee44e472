"""Telegram, through python-telegram-bot or aiogram."""
