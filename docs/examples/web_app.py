"""Predictions over HTTP, from a copy of the model in this process: `uvicorn web_app:app`."""

import contextlib
import os
from typing import Any

from fastapi import FastAPI, HTTPException, Request

from streamnb import AsyncClient, InvalidRow, StreamNBError


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI):
    async with AsyncClient(os.environ["STREAMNB_REDIS_URL"], timeout=2) as client:
        with client.mirror(max_lag=300) as model:
            yield {"client": client, "model": model}


app = FastAPI(lifespan=lifespan)


@app.post("/predict")
async def predict(features: dict[str, Any], request: Request):
    try:
        return request.state.model.predict(features).to_dict()
    except InvalidRow as error:
        raise HTTPException(422, str(error)) from None
    except StreamNBError:
        raise HTTPException(503, "the model is not available") from None


@app.post("/learn/{label}")
async def learn(label: str, features: dict[str, Any], request: Request):
    return {"position": await request.state.client.learn(features, label)}
